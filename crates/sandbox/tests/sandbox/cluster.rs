use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ListParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use plimsoll_sandbox::{HttpRequest, Load, Options, Sandbox, UNMANAGED_POD_KEY, Verb};
use serde_json::json;

const WORKLOADS: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: default}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers: [{name: setup, image: none}, {name: sidecar, image: none, restartPolicy: Always}]
      containers: [{name: main, image: none}]
";

async fn run_kubectl(sandbox: &Sandbox, command_line: &str) -> String {
    sandbox.run_kubectl(&command_line.split(' ').collect::<Vec<_>>()).await.unwrap()
}

fn get_error_code<T>(result: kube::Result<T>) -> Option<u16> {
    if let Err(kube::Error::Api(status)) = result { Some(status.code) } else { None }
}

#[tokio::test]
async fn pod_lifecycle_continues_across_api_server_restart() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    sandbox.create_namespace("team", &[]).await.unwrap();
    let create = |index: usize| {
        let container =
            json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}});
        let metadata = json!({"name": format!("pod-{}", index % 5)});
        HttpRequest::create_pod(
            "team",
            &json!({"metadata": metadata, "spec": {"containers": [container]}}),
        )
    };
    let results = Load::new(3, 6).run(sandbox.endpoint(), create).await.unwrap();
    let failed: Vec<_> = results.iter().filter(|result| !result.is_success()).collect();
    assert_eq!((results.len(), failed.len()), (6, 1));
    assert_eq!(
        (failed[0].code, failed[0].message.as_str()),
        (409, r#"pods "pod-0" already exists"#)
    );

    sandbox.apply_manifests(WORKLOADS).await.unwrap();
    run_kubectl(&sandbox, "wait job/once --for=condition=Complete").await;
    run_kubectl(&sandbox, "wait deployment/web --for=condition=Available").await;
    run_kubectl(&sandbox, "wait -n team pods --all --for=condition=Ready").await;
    let pods = Api::<Pod>::namespaced(sandbox.client(), "team");
    let listed = pods.list(&ListParams::default()).await.unwrap();
    let addresses: BTreeSet<Ipv4Addr> = listed
        .into_iter()
        .map(|pod| pod.status.unwrap().pod_ip.unwrap().parse().unwrap())
        .collect();
    assert!(addresses.len() == 5 && addresses.iter().all(Ipv4Addr::is_loopback), "{addresses:?}");

    sandbox.restart_api_server().await.unwrap();
    let resize =
        r#"{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"2"}}}]}}"#;
    run_kubectl(&sandbox, &format!("patch -n team pod/pod-0 --subresource=resize -p {resize}"))
        .await;
    run_kubectl(&sandbox, "wait -n team pod/pod-0 --for=jsonpath={.status.containerStatuses[0].allocatedResources.cpu}=2").await;

    run_kubectl(&sandbox, &format!("annotate -n team pod/pod-1 {UNMANAGED_POD_KEY}=true")).await;
    run_kubectl(&sandbox, "delete -n team pod/pod-1 --wait=false").await;
    run_kubectl(&sandbox, "delete -n team pod/pod-2 --timeout=20s").await;
    assert!(pods.get("pod-1").await.unwrap().metadata.deletion_timestamp.is_some());

    let (directory, etcd) = (sandbox.directory().to_owned(), sandbox.etcd().pid());
    drop(sandbox);
    assert!(!directory.exists() && !std::fs::exists(format!("/proc/{etcd}")).unwrap());
}

#[tokio::test]
async fn the_fault_proxy_keeps_the_identity_and_injects_each_fault() {
    let sandbox = Sandbox::start(Options { node_count: 0, ..Options::default() }).await.unwrap();
    let account = sandbox.create_service_account_kubeconfig("default", "robot").await.unwrap();
    run_kubectl(
        &sandbox,
        "create rolebinding robot --clusterrole=edit --serviceaccount=default:robot",
    )
    .await;
    let proxy = sandbox.start_fault_proxy(&account).await.unwrap();
    let client = sandbox.build_client(proxy.kubeconfig()).await.unwrap();
    let (all, watch) = (ListParams::default(), WatchParams::default());
    let denial = Api::<ConfigMap>::all(client.clone()).list(&all).await.unwrap_err().to_string();
    assert!(denial.contains(r#""system:serviceaccount:default:robot" cannot list"#), "{denial}");

    let config_maps = Api::<ConfigMap>::default_namespaced(client);
    let version = config_maps.list(&all).await.unwrap().metadata.resource_version.unwrap();
    let mut events = config_maps
        .watch(&watch.clone().fields("metadata.name=note"), &version)
        .await
        .unwrap()
        .boxed();
    proxy.stall_watches("configmaps", true);
    proxy.drop_write_responses("configmaps", true);
    let config_map = serde_json::from_value(json!({"metadata": {"name": "note"}})).unwrap();
    let create_result = config_maps.create(&PostParams::default(), &config_map).await;
    assert!(
        matches!(create_result, Err(kube::Error::Service(_) | kube::Error::HyperError(_))),
        "{create_result:?}"
    );
    config_maps.get("note").await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(200), events.next()).await.is_err());
    proxy.stall_watches("configmaps", false);
    assert!(
        matches!(events.try_next().await, Ok(Some(WatchEvent::Added(map))) if map.name_any() == "note")
    );

    proxy.disconnect_watches("configmaps", true);
    assert!(!matches!(events.try_next().await, Ok(Some(_))));
    let mut rejected_watch = config_maps.watch(&watch, &version).await.map(StreamExt::boxed);
    let first = match &mut rejected_watch {
        Ok(events) => events.try_next().await.map(drop),
        Err(_) => rejected_watch.map(drop),
    };
    assert_eq!(get_error_code(first), Some(503));
    config_maps.list(&all).await.unwrap();
    proxy.fail_lists("configmaps", true);
    assert_eq!(get_error_code(config_maps.list(&all).await), Some(503));
    proxy.set_throttled(true);
    assert_eq!(get_error_code(config_maps.get("note").await), Some(429));

    proxy.clear_faults();
    proxy.set_delay(Duration::from_millis(100));
    let start = Instant::now();
    config_maps.list(&all).await.unwrap();
    assert!(start.elapsed() >= Duration::from_millis(100));
    assert_eq!(proxy.count_requests(|request| request.verb == Verb::Write), 1);

    let anonymous = [
        "--kubeconfig",
        proxy.kubeconfig().to_str().unwrap(),
        "--token=wrong",
        "get",
        "--raw=/api",
    ];
    let error = sandbox.run_kubectl(&anonymous).await.unwrap_err().to_string();
    assert!(error.contains("Unauthorized"), "{error}");
}
