//! Converts Capsule's per-entry `resources[].policy` to the settings of a whole replication.

use super::field::Field;

const ORPHAN_LOSS_MESSAGE: &str = "becomes pruningOnDelete: false, so deleting the replication or a Tenant keeps the objects. \
    Unlike Capsule, Plimsoll still DELETES an object when its item leaves the spec, or its namespace or Tenant is no \
    longer selected";

/// Where entries disagree, each setting has the value that deletes or overwrites nothing.
pub(super) struct Lifecycle {
    pub prunes_on_delete: bool,
    pub is_forced: bool,
    /// Whether Capsule would fail on an existing object for some entry.
    pub requires_ownership: bool,
}

fn read_choice(field: &Field, choices: [&str; 2]) -> Option<bool> {
    let text = field.read_string()?;
    if !choices.contains(&text) {
        field.report_invalid(&format!("is not one of {}", choices.join(", ")));
    }
    Some(text == choices[1])
}

/// Plimsoll would apply a conditional entry always, and so overwrite what the condition protects.
pub(super) fn skip_conditional_entry(entry: &Field) -> bool {
    let condition = entry.get("policy").get("condition");
    let is_conditional =
        condition.read_string().is_some_and(|text| !matches!(text.trim(), "" | "true"));
    if is_conditional {
        condition.report_loss("Plimsoll has no conditions, and would always overwrite the objects, so the whole entry is left out");
        entry.skip();
    }
    is_conditional
}

/// An entry with no `policy` takes `pruningOnDelete` and `settings` from `spec`.
pub(super) fn read_lifecycle(spec: &Field, entries: &[Field]) -> Lifecycle {
    let (pruning, settings) = (spec.get("pruningOnDelete"), spec.get("settings"));
    let inherited = [
        pruning.read_bool() == Some(false),
        settings.get("force").read_bool() == Some(true),
        settings.get("adopt").read_bool() == Some(true),
    ];
    let (mut orphans, mut forces, mut requires_ownership) = (Vec::new(), Vec::new(), false);
    let mut has_unknown_field = false;
    for entry in entries {
        let policy = entry.get("policy");
        let (deletion, force) = match policy.exists() {
            true => (policy.get("deletion"), policy.get("force")),
            false => (pruning.clone(), settings.get("force")),
        };
        let [is_orphaned, is_forced, is_adopted] = match policy.exists() {
            true => [
                read_choice(&deletion, ["Remove", "Orphan"]) == Some(true),
                force.read_bool() == Some(true),
                read_choice(&policy.get("creation"), ["Owner", "Merge"]) == Some(true),
            ],
            false => inherited,
        };
        let protect = policy.get("protect");
        if protect.read_bool() == Some(false) {
            protect.report_loss("Plimsoll always guards the objects that it creates, and reverts edits of their fields");
        }
        has_unknown_field |= policy.entries().any(|(_, field)| field.is_unused());
        requires_ownership |= !is_adopted;
        orphans.push((deletion, is_orphaned));
        forces.push((force, is_forced));
    }

    let prunes_on_delete =
        !has_unknown_field && orphans.iter().all(|(_, is_orphaned)| !is_orphaned);
    let is_all_forced = forces.iter().all(|(_, is_forced)| *is_forced);
    for (field, is_orphaned) in orphans.iter().filter(|_| !prunes_on_delete) {
        field.report_loss(match is_orphaned {
            true => ORPHAN_LOSS_MESSAGE,
            false => "pruningOnDelete is false for the whole replication, so these objects stay too when it is deleted. \
                Move the entry to its own replication to have them deleted",
        });
    }
    for (field, _) in forces.iter().filter(|(_, is_forced)| *is_forced && !is_all_forced) {
        field.report_loss(
            "settings.force holds for the whole replication, and another entry has it off, so a field conflict \
             is a failure. Move the entry to its own replication to force it",
        );
    }
    Lifecycle { prunes_on_delete, is_forced: is_all_forced, requires_ownership }
}
