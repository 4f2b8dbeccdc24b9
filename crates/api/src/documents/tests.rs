use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::problem::FieldPath;

fn documents(text: &str) -> Vec<(usize, Value)> {
    read(text).unwrap().into_iter().map(|document| (document.line, document.value)).collect()
}

fn one(text: &str) -> Value {
    let [(_, value)] = documents(text).try_into().unwrap();
    value
}

fn error_of(text: &str) -> String {
    read(text).unwrap_err().to_string()
}

#[test]
fn comments_and_empty_documents_are_skipped() {
    let text = "# head\n---\n---\n# about a\na: 1\n--- # next\nnull\n---\nb: 2\n...\n--- {c: 3}\n---";
    assert_eq!(documents(text), [(5, json!({"a": 1})), (9, json!({"b": 2})), (11, json!({"c": 3}))]);
    assert_eq!(documents(""), []);
    assert_eq!(one("%YAML 1.1\n---\na: 1"), json!({"a": 1}));
}

#[test]
fn files_saved_on_windows_and_joined_read_like_clean_ones() {
    let clean = "a: |\n  one\n  two\n---\nb: 2\n";
    assert_eq!(documents("\u{feff}a: |\r\n  one\r\n  two\r\n---\r\n\u{feff}b: 2\r\n"), documents(clean));
}

#[test]
fn booleans_follow_yaml_1_1() {
    assert_eq!(
        one("[yes, On, y, NO, off, 'yes', yEs, !!str on]"),
        json!([true, true, true, false, false, "yes", "yEs", "on"])
    );
    assert_eq!(one("{on: 1, 0x10: 2}"), json!({"true": 1, "16": 2}));
}

#[test]
fn numbers_come_out_as_from_kubectl() {
    assert_eq!(one("[010, 0o17, 0x1F, -0b11, 089, 1_000, +5]"), json!([8, 15, 31, -3, 89, 1000, 5]));
    assert_eq!(one("[1e3, 2.0, .5, 1e30, !!int '7']"), json!([1000, 2, 0.5, 1e30, 7]));
    let text = ["500m", "1Gi", "1:30", "2024-01-02", "1.2.3", "1e999", "-inf", "++1", "0x"];
    assert_eq!(one(&format!("[{}]", text.join(", "))), json!(text));
    assert!(error_of("a: .inf").starts_with("line 1, column 4: .inf is not a number"));
}

#[test]
fn a_merge_overrides_earlier_keys_and_later_keys_override_it() {
    let value = one("a: &a {p: 1, q: 1, r: 1}\nb: &b {r: 2, s: 2}\nc:\n  p: 0\n  <<: [*a, *b]\n  q: 3\n");
    assert_eq!(value["c"], json!({"p": 1, "q": 3, "r": 1, "s": 2}));
}

#[test]
fn a_repeated_key_is_refused_with_its_position() {
    assert_eq!(
        error_of("a: 1\n---\nb:\n  c: 1\n  c: 2\n"),
        "line 5, column 3: the key \"c\" appears twice in one map; keep one"
    );
    assert!(error_of("apiVersion: v1\nkind: A\napiVersion: v1\n").ends_with("put a line of --- between objects"));
}

#[test]
fn a_syntax_error_has_its_position_and_ends_the_stream() {
    let results: Vec<_> = stream("a: 1\n---\nb: c: d\n---\ne: 1\n").collect();
    let [Ok(_), Err(error)] = &results[..] else { panic!("{results:?}") };
    assert_eq!((error.line, error.column), (3, 5));
}

#[test]
fn items_of_a_list_have_their_own_lines() {
    let text = "apiVersion: v1\nitems:\n- &first\n  kind: A\n  size: 1\n- <<: *first\n  size: 2\nkind: List\n";
    assert_eq!(documents(text), [(4, json!({"kind": "A", "size": 1})), (6, json!({"kind": "A", "size": 2}))]);
    assert_eq!(documents("kind: List\nitems: []\n---\nkind: List\nitems:\n"), []);
    assert_eq!(one("kind: List\nitems:\n- {kind: List, items: [{kind: A}]}"), json!({"kind": "A"}));
}

#[test]
fn items_are_handed_out_before_the_list_ends() {
    let mut documents = stream("items:\n- kind: A\n- kind: B\n- [broken\n");
    assert_eq!(documents.next().unwrap().unwrap().value, json!({"kind": "A"}));
}

#[test]
fn a_stream_can_be_read_on_another_thread() {
    let documents = stream("a: 1\n---\nb: 2");
    assert_eq!(std::thread::spawn(|| documents.count()).join().unwrap(), 2);
}

#[test]
fn items_of_a_typed_list_take_its_kind() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {}});
    assert_eq!(documents("kind: JobList\napiVersion: batch/v1\nitems:\n- spec: {}\n"), [(4, job.clone())]);
    assert_eq!(documents("items:\n- spec: {}\nkind: JobList\napiVersion: batch/v1\n"), [(2, job)]);
}

#[test]
fn other_objects_keep_their_items() {
    assert_eq!(one("items: [1, 2]\nkind: Basket"), json!({"kind": "Basket", "items": [1, 2]}));
    assert_eq!(one("kind: AllowList\nspec: {}"), json!({"kind": "AllowList", "spec": {}}));
}

#[test]
fn json_objects_may_follow_one_another() {
    let text = "{\n\t\"a\":\"\\ud83d\\ude00\\/\"\n}\n{\"b\": 1}{\"c\": 2}\n---\nd: 3\n";
    let expected = [(1, json!({"a": "😀/"})), (4, json!({"b": 1})), (4, json!({"c": 2})), (6, json!({"d": 3}))];
    assert_eq!(documents(text), expected);
}

#[test]
fn nesting_is_limited_through_aliases_too() {
    let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(documents(&nested(MAX_DEPTH, "1")).len(), 1);
    assert!(error_of(&nested(100_000, "1")).contains("limit of 128 levels"));
    assert!(error_of(&format!("a: &a {}\nb: {}", nested(100, "1"), nested(100, "*a"))).contains("limit of 128 levels"));
    assert!(error_of("a: &a [*a]").contains("inside the value that it names"));
}

#[test]
fn an_object_cannot_outgrow_the_limit_through_aliases() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(20));
    assert!(error_of(&text).contains("limit of 16 MiB"));
}

#[test]
fn aliases_are_limited_over_the_whole_file() {
    let document =
        format!("a: &a {}\nb: &b [{}]\nc: [{}]\n---\n", "x".repeat(1000), "*a,".repeat(50), "*b,".repeat(50));
    assert_eq!(documents(&document).len(), 1);
    assert!(error_of(&document.repeat(20)).contains("100 times its size"));
}

#[test]
fn a_field_is_found_on_its_line() {
    let text = "spec: 1\n---\nitems:\n- kind: A\n- kind: B\n  spec:\n    sets:\n    - a: 1\n    - a: 2\n      limits:\n        example.com/gpu: 1\n";
    let line = |path| line_of(text, 5, &FieldPath::new(path));
    assert_eq!(line("spec.sets[1].a"), 9);
    assert_eq!(line("spec.sets[1].limits[example.com/gpu]"), 11);
    assert_eq!(line("spec.sets[1].limits.example.com/gpu"), 11);
    assert_eq!(line("spec.sets[0].missing"), 8);
    assert_eq!(line("specification"), 5);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), "\\PC{0,8}".prop_map(Value::from)];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("\\PC{0,3}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn json_reads_as_itself(value in any_json()) {
        let object = json!({"value": value});
        prop_assert_eq!(documents(&format!("{object}\n{object:#}")), [(1, object.clone()), (2, object)]);
    }

    #[test]
    fn any_text_is_read_or_refused_at_a_line_that_exists(
        text in "(items:|kind: List|---|<<:|&a|\\*a|- |[\\[\\]{}:,'\"#|é\t ]|\n){0,24}",
    ) {
        let lines = 1..=text.lines().count() + 1;
        for result in stream(&text) {
            let line = result.map_or_else(|error| error.line, |d| line_of(&text, d.line, &FieldPath::new("items[0]")));
            prop_assert!(lines.contains(&line));
        }
    }
}

#[test]
fn a_code_fence_and_a_comment_in_json_are_named_as_the_cause() {
    assert!(error_of("```yaml\na: 1\n```\n").contains("line 1 is the fence of a Markdown code block"));
    assert!(error_of("// note\n{\n  \"a\": 1\n}\n").contains("line 1 has a comment of a kind"));
}

#[test]
fn a_broken_first_line_is_not_handed_out_as_a_document() {
    assert!(stream("apiVersion:\u{a0}v1\nkind: Pod\n").next().unwrap().is_err());
    assert_eq!(documents("text\n--- more\n"), [(1, json!("text")), (2, json!("more"))]);
}

#[test]
fn a_no_break_space_is_named_as_the_cause() {
    let error_of = read("a: 1\n---\napiVersion:\u{a0}v1\nkind: Pod\n").unwrap_err();
    assert!(error_of.message.contains("line 3 has a no-break space"), "{error_of}");
}
