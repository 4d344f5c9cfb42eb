//! Edge cases of cost that the responses recorded from Kubernetes do not cover.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::*;
use crate::testing::{compile_valid_quota, decode};

fn compute_costs<D: CostSource>(
    group_resource: &str,
    keys: &[&str],
    object: &Value,
) -> Vec<String> {
    compute_usage_costs(group_resource, keys, &decode::<D>(object).compute_usage())
}

/// Returns the costs in the order of `keys`.
fn compute_usage_costs(group_resource: &str, keys: &[&str], usage: &ObjectUsage) -> Vec<String> {
    let compute_cost = |&key: &&str| {
        let quota = compile_valid_quota(json!([]), json!({"hard": {key: 1}}));
        quota.compute_costs(group_resource, usage).next().unwrap().to_string()
    };
    keys.iter().map(compute_cost).collect()
}

#[test]
fn nulls_decode_as_missing_fields() {
    let container = json!({"name": null, "resources": {"requests": {"cpu": null}, "limits": null}});
    let pod = json!({
        "metadata": {"name": "a", "uid": null, "annotations": null, "deletionTimestamp": null},
        "spec": {"containers": [container], "initContainers": null, "affinity": {"podAffinity": null}},
        "status": {"podIPs": null, "phase": null, "containerStatuses": null},
        "novel": [1],
    });
    assert_eq!(decode::<Pod>(&pod).metadata().name, "a");
    assert_eq!(compute_costs::<Pod>(PODS, &["pods", "cpu"], &pod), ["1", "0"]);

    let null_fields = json!({"metadata": null, "spec": null, "status": null});
    assert_eq!(compute_costs::<Service>(SERVICES, &["services.nodeports"], &null_fields), ["0"]);
    assert_eq!(
        compute_costs::<VolumeClaim>(VOLUME_CLAIMS, &["requests.storage"], &null_fields),
        ["0"]
    );
    assert_eq!(decode::<DeviceClaim>(&null_fields).metadata().uid, "");
}

#[test]
fn an_undecodable_object_still_counts_in_every_scope() {
    let count_only = ObjectUsage::CountOnly;
    assert_eq!(
        compute_usage_costs(PODS, &["pods", "count/pods", "cpu", "secrets"], &count_only),
        ["1", "1", "0", "0"]
    );
    assert_eq!(
        compute_usage_costs(SERVICES, &["services", "services.nodeports"], &count_only),
        ["1", "0"]
    );
    let scoped =
        compile_valid_quota(json!([]), json!({"hard": {"pods": 1}, "scopes": ["Terminating"]}));
    assert!(scoped.compute_costs(PODS, &count_only).eq([1.into()]));
}

#[test]
fn a_negative_status_amount_does_not_lower_the_cost() {
    let pod = json!({
        "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "2"}}}, {"name": "b"}]},
        "status": {"containerStatuses": [{"name": "b", "resources": {"requests": {"cpu": "-5"}}}]},
    });
    assert_eq!(compute_costs::<Pod>(PODS, &["cpu"], &pod), ["2"]);
}

#[test]
fn a_shrinking_container_costs_its_allocated_amount() {
    let build_resources =
        |amount: &str| json!({"requests": {"cpu": amount}, "limits": {"cpu": amount}});
    let pod = json!({
        "spec": {"containers": [{"name": "b", "resources": build_resources("1")}, {"name": "a", "resources": build_resources("1")}]},
        "status": {"containerStatuses": [
            {"name": "b", "resources": build_resources("2"), "allocatedResources": {"cpu": "3"}},
            {"name": "a", "resources": build_resources("10")},
        ]},
    });
    assert_eq!(compute_costs::<Pod>(PODS, &["requests.cpu", "limits.cpu"], &pod), ["13", "12"]);
}

#[test]
fn uncommon_resources_follow_the_same_formula() {
    let build_container = |amount: u32| {
        let amounts = json!({"ephemeral-storage": amount, "example.com/gpu": amount});
        json!({"resources": {"requests": amounts, "limits": {"ephemeral-storage": amount * 2}}})
    };
    let pod = json!({"spec": {"containers": [build_container(1), build_container(2)], "initContainers": [build_container(5)]}});
    let keys = ["ephemeral-storage", "limits.ephemeral-storage", "requests.example.com/gpu"];
    assert_eq!(compute_costs::<Pod>(PODS, &keys, &pod), ["5", "10", "5"]);
}

#[test]
fn storage_is_rounded_up_to_a_byte() {
    let claim = json!({"spec": {"resources": {"requests": {"storage": "1001m"}}}});
    assert_eq!(compute_costs::<VolumeClaim>(VOLUME_CLAIMS, &["requests.storage"], &claim), ["2"]);
}

#[test]
fn an_empty_class_annotation_does_not_override_the_storage_class() {
    let claim = json!({
        "metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": ""}},
        "spec": {"storageClassName": "gold", "resources": {"requests": {"storage": "5"}}},
    });
    let key = "gold.storageclass.storage.k8s.io/requests.storage";
    assert_eq!(compute_costs::<VolumeClaim>(VOLUME_CLAIMS, &[key], &claim), ["5"]);
}

#[test]
fn allocation_mode_all_costs_the_maximum_device_count() {
    let request = json!({"exactly": {"deviceClassName": "gpu", "allocationMode": "All"}});
    let claim = json!({"spec": {"devices": {"requests": [request]}}});
    let key = "gpu.deviceclass.resource.k8s.io/devices";
    assert_eq!(compute_costs::<DeviceClaim>(DEVICE_CLAIMS, &[key], &claim), ["32"]);
}

#[test]
fn a_deleted_pod_expires_one_grace_period_after_its_deletion_time() {
    let compute_expiry = |grace: i64, phase: &str| {
        let metadata = json!({"deletionTimestamp": "2030-01-01T00:00:30Z", "deletionGracePeriodSeconds": grace});
        decode::<Pod>(&json!({"metadata": metadata, "status": {"phase": phase}})).compute_expiry()
    };
    let (expiry_time, usage) = compute_expiry(30, "Running").unwrap();
    assert_eq!(expiry_time.to_string(), "2030-01-01T00:01:00Z");
    assert_eq!(compute_usage_costs(PODS, &["pods", "count/pods"], &usage), ["0", "1"]);
    assert_eq!(compute_expiry(30, "Failed"), None);
    assert_eq!(compute_expiry(i64::MAX, "Running"), None);
}

#[test]
fn only_a_live_pod_on_its_own_network_has_addresses() {
    let list_addresses = |host_network: bool, phase: &str| {
        let ips = json!([{"ip": "10.0.0.1"}, {"ip": "junk"}, null, {"ip": "fd00::1"}]);
        let pod = json!({"spec": {"hostNetwork": host_network}, "status": {"phase": phase, "podIPs": ips}});
        decode::<Pod>(&pod).addresses().iter().map(IpAddr::to_string).collect::<Vec<_>>()
    };
    assert_eq!(list_addresses(false, "Running"), ["10.0.0.1", "fd00::1"]);
    assert!(list_addresses(true, "Running").is_empty());
    assert!(list_addresses(false, "Succeeded").is_empty());
}

#[test]
fn object_usage_stays_small() {
    assert!(size_of::<ObjectUsage>() <= 16);
    assert!(size_of::<PodUsage>() <= 112);
}
