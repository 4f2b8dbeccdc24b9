//! The SQL for a query of the history. It selects what [`Selection::accepts`] does, and every value is a parameter.

use berth_engine::Time;
use berth_model::history::moment;
use berth_report::answers::{Cursor, JobName, Selection};

#[derive(Default)]
struct Conditions {
    sql: String,
    values: Vec<String>,
}

impl Conditions {
    /// Each `?` in `condition` stands for the value.
    fn add(&mut self, condition: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.values.push(value.to_string());
            self.sql += &format!(" AND {}", condition.replace('?', &format!("${}::text", self.values.len())));
        }
    }
}

/// The statement, and its parameters.
pub(super) fn statement(Selection { query, namespace, user, job }: &Selection) -> (String, Vec<String>) {
    let mut all = Conditions::default();
    all.add("namespace = ?", namespace.as_ref());
    all.add(
        if user.includes_nobody { "(user_name = ? OR user_name IS NULL)" } else { "user_name = ?" },
        user.name.as_ref(),
    );
    if let Some(JobName { kind, name }) = job {
        match kind.as_deref() {
            None => all.add("(name = ? OR workload = ?)", Some(name)),
            Some(JobName::WORKLOAD) => all.add("workload = ?", Some(name)),
            Some(kind) => {
                all.add("name = ?", Some(name));
                all.add("kind = ?", Some(kind));
            }
        }
    }
    all.add("(local_queue = ? OR cluster_queue = ?)", query.queue.as_ref());
    all.add("flavors @> ARRAY[?]", query.flavor.as_ref());
    all.add("outcome = ?", query.outcome.map(|outcome| outcome.name()));
    let [since, until] = [query.since, query.until].map(|time| Some(moment(time?.as_millisecond())));
    all.add("ended_at >= ?::timestamptz", since);
    all.add("least(started_at, ended_at) < ?::timestamptz", until);
    if let Some(Cursor(end, id)) = query.after.as_ref().filter(|Cursor(end, _)| *end < Time::MAX) {
        all.add("ended_at <= ?::timestamptz", Some(moment(*end)));
        all.add(&format!("(ended_at < ${}::text::timestamptz OR id < ?)", all.values.len()), Some(id));
    }
    let (conditions, limit) = (all.sql, query.limit + 1);
    (
        format!(
            "SELECT run::text FROM berth_runs WHERE true{conditions} ORDER BY ended_at DESC, id DESC LIMIT {limit}"
        ),
        all.values,
    )
}
