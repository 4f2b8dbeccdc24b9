//! Which LocalQueue a pod is imported into. The file of rules has the format of Kueue's importer.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use berth_api::documents;
use berth_api::json::{label, text};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Match {
    priority_class_name: String,
    /// An empty value matches a pod without the label too.
    labels: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Rule {
    r#match: Match,
    to_local_queue: String,
    skip: bool,
}

impl Rule {
    pub(super) fn new(labels: impl IntoIterator<Item = (String, String)>, queue: &str) -> Self {
        let labels = labels.into_iter().collect();
        Self { r#match: Match { labels, ..Match::default() }, to_local_queue: queue.to_owned(), skip: false }
    }

    pub(super) fn read_all(file: &str) -> anyhow::Result<Vec<Self>> {
        let mut rules = Vec::new();
        for document in documents::read(file)? {
            let listed = match document.value {
                Value::Array(items) => items,
                only => vec![only],
            };
            for item in listed {
                let number = rules.len() + 1;
                let rule = Self::deserialize(item).with_context(|| format!("rule {number}"))?;
                ensure!(rule.skip || !rule.to_local_queue.is_empty(), "rule {number} needs toLocalQueue or skip: true");
                rules.push(rule);
            }
        }
        if rules.is_empty() {
            bail!("it has no rule; write one such as: - {{match: {{labels: {{team: nlp}}}}, toLocalQueue: main}}");
        }
        Ok(rules)
    }

    pub(super) fn matches(&self, pod: &Value) -> bool {
        let Match { priority_class_name: class, labels } = &self.r#match;
        (class.is_empty() || text(&pod["spec"]["priorityClassName"]) == Some(class))
            && labels.iter().all(|(key, value)| label(pod, key).unwrap_or_default() == value)
    }

    /// None if its pods are to be left alone.
    pub(super) fn queue(&self) -> Option<&str> {
        (!self.skip).then_some(&self.to_local_queue)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_needs_all_its_labels_and_its_class() {
        let file = "- match: {labels: {team: nlp, tier: ''}, priorityClassName: high}\r\n  toLocalQueue: main\r\n- skip: true\r\n";
        let rules = Rule::read_all(file).unwrap();
        let queue = |labels: Value, class| {
            let pod = json!({"metadata": {"labels": labels}, "spec": {"priorityClassName": class}});
            rules.iter().find(|rule| rule.matches(&pod)).unwrap().queue()
        };
        assert_eq!(queue(json!({"team": "nlp"}), "high"), Some("main"));
        assert_eq!(queue(json!({"team": "nlp"}), "low"), None);
        assert_eq!(queue(json!({"team": "nlp", "tier": "a"}), "high"), None);
    }

    #[test]
    fn a_faulty_rule_is_named() {
        let error = |file| format!("{:#}", Rule::read_all(file).unwrap_err());
        assert!(error("- skip: true\n- toQueue: a").starts_with("rule 2: unknown field `toQueue`"));
        assert_eq!(error("- match: {}"), "rule 1 needs toLocalQueue or skip: true");
        assert!(error("").starts_with("it has no rule"));
    }
}
