//! `plimsoll usage`, and the flags that all commands share.

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(usage_reports_on_a_cluster, start_cluster(), {
        usage_prints_one_row_for_each_policy
        => a_kind_a_name_or_a_selector_filters_the_policies,
        a_pool_shows_what_its_defaults_add,
        an_owner_sees_that_a_limit_is_not_ready after [usage_prints_one_row_for_each_policy],
        orphaned_namespaces_are_listed_with_their_budgets after [
            usage_prints_one_row_for_each_policy,
        ],
        global_flags_can_precede_the_command after [usage_prints_one_row_for_each_policy],
        version_and_help_print_and_succeed after [usage_prints_one_row_for_each_policy],
        a_missing_kubeconfig_is_named after [usage_prints_one_row_for_each_policy],
        the_request_timeout_bounds_a_silent_server after [usage_prints_one_row_for_each_policy],
        kubeconfig_can_list_a_missing_file after [usage_prints_one_row_for_each_policy],
        usage_reports_an_outage_without_webhook_details after [
            usage_prints_one_row_for_each_policy,
            a_pool_shows_what_its_defaults_add,
        ],
    })]
}

/// The words of the first line of `output` that has `name` as a word.
fn find_row<'a>(output: &'a str, name: &str) -> Result<Vec<&'a str>> {
    let mut rows = output.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    rows.find(|row| row.contains(&name)).with_context(|| format!("no row for {name} in {output}"))
}

fn build_budget_tenant(name: &str, hard: Value) -> Object {
    build_tenant(name).with("spec/rules", json!([{"quota": [{"name": "budget", "hard": hard}]}]))
}

async fn start_cluster() -> Result<Cluster> {
    let builder = ClusterBuilder::with_replicas(1).with_value("tenancy.enabled=true");
    builder.with_value("rbac.countedKinds={widgets.example.com}").start().await
}

async fn usage_prints_one_row_for_each_policy(cluster: &mut Cluster) -> Result<()> {
    let shop = build_budget_tenant("shop", json!({"pods": 10, "requests.memory": "1Gi"}));
    cluster.api.create(&shop.label("department", "retail")).await?;
    cluster.api.create(&build_budget_tenant("blog", json!({"pods": 10}))).await?;
    for tenant in ["shop", "blog"] {
        let name = format!("{tenant}-0");
        let object = Object::new("v1", "Namespace").named(&name).label(TENANT_LABEL, tenant);
        wait_until(async || cluster.api.create(&object).await).await?;
        wait_until(async || {
            cluster.api.create(&build_pod(&name).requests("memory", "768Mi")).await
        })
        .await?;
        cluster.grant_viewer(&name).await?;
    }
    wait_until(async || {
        let output = cluster.run_plimsoll("usage").await?.ensure_exit_code(0)?;
        let expected =
            ["shop-budget", "requests.memory", "75%", "0.75Gi", "0.25Gi", "1Gi", "Enforced"];
        ensure_equal(&find_row(&output, "GlobalResourceQuota")?[1..], &expected[..])?;
        ensure_equal(output.lines().count(), 5)
    })
    .await?;
    let wide = cluster.run_plimsoll("usage -o wide --sort-by name").await?.ensure_exit_code(0)?;
    ensure_equal(find_row(&wide, "GlobalResourceQuota")?[1], "blog-budget")?;
    ensure_contains(&wide, "shop-0 (75% of requests.memory)  pods 10%")?;
    let viewer_output =
        cluster.run_plimsoll("usage -n shop-0 --as viewer").await?.ensure_exit_code(0)?;
    ensure_contains(
        &viewer_output,
        "requests.memory in GlobalResourceQuota shop-budget, with 0.25Gi of 1Gi free",
    )
}

async fn a_kind_a_name_or_a_selector_filters_the_policies(cluster: &mut Cluster) -> Result<()> {
    for (arguments, expected) in [
        ("tenant shop", &["shop", "shop-budget"][..]),
        ("grq/blog", &["blog-budget"]),
        ("tenants", &["blog", "shop"]),
        ("-l department=retail", &["shop", "shop-budget"]),
    ] {
        let report =
            cluster.run_plimsoll(&format!("usage {arguments} -o json")).await?.parse_json()?;
        ensure_equal(
            Vec::from_iter(get_items(&report["policies"]).iter().map(|it| get_text(&it["name"]))),
            expected,
        )?;
    }
    ensure_contains(
        &cluster.run_plimsoll("usage pod shop").await?.stderr,
        "pod is not one of the kinds",
    )?;
    ensure_contains(&cluster.run_plimsoll("usage -l a=b -n shop-0").await?.stderr, "takes no -n")
}

async fn a_pool_shows_what_its_defaults_add(cluster: &mut Cluster) -> Result<()> {
    let pool =
        build_pool("lab").hard("requests.cpu", 4).with("spec/defaults", json!({"requests.cpu": 3}));
    cluster.api.create(&pool).await?;
    for name in ["lab-0", "lab-1"] {
        cluster.sandbox.create_namespace(name, &[("team", "lab")]).await?;
    }
    for arguments in ["usage", "usage pool lab"] {
        let get_output = async || cluster.run_plimsoll(arguments).await?.ensure_exit_code(0);
        wait_until(async || ensure_contains(&get_output().await?, "limits: requests.cpu=6"))
            .await?;
    }
    Ok(())
}

/// A quota on a kind that the cluster does not serve is accepted, and is not Ready.
async fn an_owner_sees_that_a_limit_is_not_ready(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_budget_tenant("blog", json!({"pods": 10, "count/widgets.example.com": 5}));
    cluster.api.patch(&tenant.path(), json!({"spec": tenant.json["spec"]})).await?;
    wait_until(async || {
        let output = cluster.run_plimsoll("usage").await?.ensure_exit_code(0)?;
        ensure_equal(find_row(&output, "blog-budget")?.last(), Some(&"NotReady"))?;
        ensure_contains(&output, "does not serve widgets.example.com")?;
        let viewer_output =
            cluster.run_plimsoll("usage -n blog-0 --as viewer").await?.ensure_exit_code(0)?;
        ensure_contains(
            &viewer_output,
            "blog-budget in 1 namespace\n  Not ready: its usage may be incomplete",
        )
    })
    .await
}

async fn orphaned_namespaces_are_listed_with_their_budgets(cluster: &mut Cluster) -> Result<()> {
    cluster.api.delete(&build_budget_tenant("shop", Value::Null).path()).await?;
    let expected = json!([{"name": "shop-0", "tenant": "shop", "budgets": ["shop-budget"]}]);
    for arguments in ["usage", "usage shop", "usage -n shop-0 --as viewer"] {
        wait_until(async || {
            let report =
                cluster.run_plimsoll(&format!("{arguments} -o json")).await?.parse_json()?;
            ensure_equal(&report["orphanedNamespaces"], &expected)
        })
        .await?;
    }
    let output = cluster.run_plimsoll("usage").await?.ensure_exit_code(0)?;
    ensure_equal(find_row(&output, "shop-0")?, ["shop-0", "shop", "shop-budget"])
}

async fn global_flags_can_precede_the_command(cluster: &mut Cluster) -> Result<()> {
    let report =
        cluster.run_plimsoll("-n blog-0 --request-timeout 0 -o json usage").await?.parse_json()?;
    ensure_equal(&report["namespace"], "blog-0")?;
    Ok(())
}

async fn version_and_help_print_and_succeed(cluster: &mut Cluster) -> Result<()> {
    ensure_contains(
        &cluster.run_plimsoll("version").await?.ensure_exit_code(0)?,
        env!("CARGO_PKG_VERSION"),
    )?;
    ensure_contains(
        &cluster.run_plimsoll("usage --help").await?.ensure_exit_code(0)?,
        "Examples:",
    )?;
    Ok(())
}

async fn a_missing_kubeconfig_is_named(cluster: &mut Cluster) -> Result<()> {
    ensure_equal(
        cluster.run_plimsoll("usage --kubeconfig absent").await?.stderr,
        "error: cannot read the kubeconfig absent: No such file or directory (os error 2)\n",
    )?;
    Ok(())
}

async fn the_request_timeout_bounds_a_silent_server(cluster: &mut Cluster) -> Result<()> {
    // A listener that accepts connections and never responds.
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
    });
    std::fs::write(cluster.sandbox.directory().join("silent"), kubeconfig.to_string())?;
    let run = cluster.run_plimsoll("usage --kubeconfig silent --request-timeout 200ms").await?;
    ensure_contains(&run.stderr, "did not answer within the request timeout of 200ms")?;
    Ok(())
}

async fn kubeconfig_can_list_a_missing_file(cluster: &mut Cluster) -> Result<()> {
    let mut command = tokio::process::Command::from(cluster.sandbox.build_command(BINARY));
    let paths = format!("absent:{}", cluster.sandbox.kubeconfig().display());
    ensure_equal(
        command.env("KUBECONFIG", paths).arg("usage").output().await?.status.code(),
        Some(0),
    )
}

async fn usage_reports_an_outage_without_webhook_details(cluster: &mut Cluster) -> Result<()> {
    cluster.replicas.clear();
    let output = cluster.run_plimsoll("usage").await?.ensure_exit_code(0)?;
    ensure_contains(&output, "This usage may be stale: Plimsoll is not responding")?;
    ensure_equal(find_row(&output, "ResourcePool")?.last(), Some(&"Unknown"))?;
    let run = cluster.run_plimsoll("usage -n blog-0 --as viewer").await?;
    ensure_contains(&run.stderr, "Plimsoll is not responding")?;
    ensure!(!run.stderr.contains("webhook"), "{}", run.stderr);
    run.ensure_exit_code(1).map(drop)
}
