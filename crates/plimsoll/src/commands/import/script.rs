//! Renders patches as a shell script of kubectl commands.

use plimsoll_manifest::migration::Patch;
use serde_json::json;

use crate::terminal::quote_shell_word;

pub(super) fn render_script(patches: &[Patch], flags: &[String]) -> String {
    let mut script = String::from("#!/bin/sh\nset -e\n");
    for Patch { resource, namespace, name, is_for_status, operations } in patches {
        let mut words = vec!["kubectl".into(), "patch".into()];
        words.extend_from_slice(flags);
        words.extend(namespace.iter().map(|namespace| format!("--namespace={namespace}")));
        words.extend(is_for_status.then(|| "--subresource=status".into()));
        words.extend(["--type=json".into(), "--patch".into(), json!(operations).to_string()]);
        words.extend(["--".into(), resource.clone(), name.clone()]);
        let words: Vec<_> = words.iter().map(|word| quote_shell_word(word)).collect();
        script += &(words.join(" ") + "\n");
    }
    script
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_reach_kubectl_unchanged() {
        let name = "-a'b \"$HOME\" `c`;\n*";
        let patch = Patch {
            resource: "roles".into(),
            namespace: Some("team".into()),
            name: name.into(),
            is_for_status: false,
            operations: vec![json!("it's")],
        };
        let script = render_script(&[patch], &["--context=a b".into()]);
        let script = format!("kubectl() {{ printf '%s|' \"$@\"; }}\n{script}");
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            format!(
                "patch|--context=a b|--namespace=team|--type=json|--patch|[\"it's\"]|--|roles|{name}|"
            )
        );
    }
}
