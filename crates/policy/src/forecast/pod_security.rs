//! The Pod Security Standards, as the API server of Kubernetes 1.34 enforces them.

use plimsoll_api::ENFORCE_LABEL;
use serde_json::Value;

use crate::Labels;
use crate::common::text::truncate_text;
use crate::tenant::pod_security::Level;

const APPARMOR_ANNOTATION_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const BASELINE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];
const SELINUX_TYPES: [&str; 5] =
    ["", "container_engine_t", "container_init_t", "container_kvm_t", "container_t"];
const CONFINED_PROFILES: [&str; 2] = ["Localhost", "RuntimeDefault"];
/// The fields of a volume. One with only a name is an `emptyDir`.
const RESTRICTED_VOLUME_FIELDS: [&str; 10] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "name",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// The level that the `labels` of a namespace set, if any.
pub fn get_enforced_level(labels: &Labels) -> Option<Level> {
    Level::parse(labels.get(ENFORCE_LABEL)?)
}

/// The first control of `level` that `pod`, a pod or its template, violates.
pub(super) fn find_violation(level: Level, pod: &Value) -> Option<String> {
    let violation = match level {
        Level::Privileged => None,
        Level::Baseline => find_baseline_violation(pod),
        Level::Restricted => {
            find_baseline_violation(pod).or_else(|| find_restricted_violation(&pod["spec"]))
        }
    };
    let (level, violation) = (level.name(), truncate_text(&violation?, 200));
    Some(format!("the namespace enforces Pod Security level {level}, which forbids {violation}"))
}

fn list_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn list_containers(spec: &Value) -> impl Iterator<Item = &Value> {
    list_items(&spec["initContainers"]).chain(list_items(&spec["containers"]))
}

/// The string in `value`, if it is set and not in `allowed`.
fn find_unlisted<'a>(value: &'a Value, allowed: &[&str]) -> Option<&'a str> {
    value.as_str().filter(|text| !allowed.contains(text))
}

fn find_baseline_violation(pod: &Value) -> Option<String> {
    let spec = &pod["spec"];
    let host_namespace =
        ["hostNetwork", "hostPID", "hostIPC"].into_iter().find(|name| spec[name] == true);
    let mut annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    let apparmor = annotations.find(|(key, value)| {
        key.starts_with(APPARMOR_ANNOTATION_PREFIX)
            && find_unlisted(value, &["", "runtime/default"])
                .is_some_and(|profile| !profile.starts_with("localhost/"))
    });
    let has_host_path = list_items(&spec["volumes"]).any(|it| !it["hostPath"].is_null());
    let sysctl = list_items(&spec["securityContext"]["sysctls"])
        .find_map(|it| find_unlisted(&it["name"], &BASELINE_SYSCTLS));
    (host_namespace.map(|name| format!("{name}: true")))
        .or_else(|| has_host_path.then(|| "hostPath volumes".into()))
        .or_else(|| apparmor.map(|(key, value)| format!("the annotation {key}: {value}")))
        .or_else(|| sysctl.map(|name| format!("the sysctl {name}")))
        .or_else(|| find_context_violation(&spec["securityContext"]))
        .or_else(|| find_in_containers(spec, find_container_violation))
}

fn find_in_containers(spec: &Value, find: impl Fn(&Value) -> Option<String>) -> Option<String> {
    list_containers(spec).find_map(|container| {
        let name = container["name"].as_str().unwrap_or_default();
        Some(format!("{} in container {name}", find(container)?))
    })
}

/// `context` is the `securityContext` of a pod or of a container.
fn find_context_violation(context: &Value) -> Option<String> {
    let fields: [(&str, &str, &[&str]); 5] = [
        ("appArmorProfile", "type", &CONFINED_PROFILES),
        ("seLinuxOptions", "role", &[""]),
        ("seLinuxOptions", "type", &SELINUX_TYPES),
        ("seLinuxOptions", "user", &[""]),
        ("seccompProfile", "type", &CONFINED_PROFILES),
    ];
    let unlisted = fields.into_iter().find_map(|(parent, name, allowed)| {
        Some(format!("{parent}.{name}: {}", find_unlisted(&context[parent][name], allowed)?))
    });
    let is_host_process = context["windowsOptions"]["hostProcess"] == true;
    unlisted.or_else(|| is_host_process.then(|| "hostProcess: true".into()))
}

fn find_container_violation(container: &Value) -> Option<String> {
    let (context, lifecycle) = (&container["securityContext"], &container["lifecycle"]);
    let has_host_port = list_items(&container["ports"])
        .any(|port| port["hostPort"].as_u64().is_some_and(|number| number > 0));
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|it| &container[it]);
    let host = (probes.into_iter().chain([&lifecycle["postStart"], &lifecycle["preStop"]]))
        .flat_map(|handler| [&handler["httpGet"]["host"], &handler["tcpSocket"]["host"]])
        .find_map(|host| find_unlisted(host, &[""]));
    ((context["privileged"] == true).then(|| "privileged: true".into()))
        .or_else(|| find_added_capability(context, &BASELINE_CAPABILITIES))
        .or_else(|| has_host_port.then(|| "hostPort".into()))
        .or_else(|| host.map(|host| format!("a probe or lifecycle hook with host: {host}")))
        .or_else(|| {
            Some(format!("procMount: {}", find_unlisted(&context["procMount"], &["Default"])?))
        })
        .or_else(|| find_context_violation(context))
}

fn find_added_capability(context: &Value, allowed: &[&str]) -> Option<String> {
    let added =
        list_items(&context["capabilities"]["add"]).find_map(|it| find_unlisted(it, allowed));
    added.map(|name| format!("the capability {name}"))
}

fn find_restricted_violation(spec: &Value) -> Option<String> {
    let pod_context = &spec["securityContext"];
    let mut volume_fields = list_items(&spec["volumes"]).filter_map(Value::as_object).flatten();
    let volume = volume_fields.find(|(name, source)| {
        !source.is_null() && !RESTRICTED_VOLUME_FIELDS.contains(&name.as_str())
    });
    let find_root_user = |context: &Value| {
        ((context["runAsUser"] == 0).then(|| "runAsUser: 0".to_owned()))
            .or_else(|| (context["runAsNonRoot"] == false).then(|| "runAsNonRoot: false".into()))
    };
    let is_windows = spec["os"]["name"] == "windows";
    let find_in_container = |container: &Value| {
        let context = &container["securityContext"];
        let is_set = |name: &str| !context[name].is_null() || !pod_context[name].is_null();
        let drops_all = list_items(&context["capabilities"]["drop"]).any(|it| it == "ALL");
        let requirements = [
            ("runAsNonRoot: true", is_set("runAsNonRoot")),
            (
                "allowPrivilegeEscalation: false",
                is_windows || context["allowPrivilegeEscalation"] == false,
            ),
            ("capabilities.drop: [ALL]", is_windows || drops_all),
            ("seccompProfile", is_windows || is_set("seccompProfile")),
        ];
        let missing = requirements.into_iter().find(|(_, is_met)| !is_met);
        find_root_user(context)
            .or_else(|| missing.map(|(field, _)| format!("omitting {field}")))
            .or_else(|| find_added_capability(context, &["NET_BIND_SERVICE"]))
    };
    (volume.map(|(name, _)| format!("{name} volumes")))
        .or_else(|| find_root_user(pod_context))
        .or_else(|| find_in_containers(spec, find_in_container))
}
