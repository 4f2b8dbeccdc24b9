//! Writes that are accepted, and that a mutating webhook undoes.

use super::*;

/// Lets time pass while each patch of a Job stores only what `stamp` gives. Returns how many patches there were.
fn undo_patches(script: &mut Script, seconds: u64, stamp: fn(usize) -> Value) -> usize {
    let mut patches = 0;
    for _ in 0..seconds {
        script.server.now = after(script.server.now, Duration::from_secs(1));
        script.controller.advance(script.server.now);
        while let Some((ticket, request)) = script.controller.next_request(true) {
            let outcome = if request.path.ends_with("/jobs/train") && request.verb.is_write() {
                patches += 1;
                assert!(patches < 100, "the patch is repeated in a loop");
                let stamped = merged(script.get(JOB, "train"), stamp(patches));
                Outcome::Done(to_object(&script.server.replace(JOB, stamped)))
            } else {
                script.server.serve(&request)
            };
            script.controller.finish_request(ticket, outcome, script.server.now);
            script.publish();
            script.sent.push(request);
            script.controller.advance(script.server.now);
        }
    }
    patches
}

#[test]
fn a_write_without_effect_is_reported_once_and_tried_again_only_rarely() {
    let nothing: fn(usize) -> Value = |_| json!({});
    let counter: fn(usize) -> Value = |count| json!({"metadata": {"annotations": {"changes": count.to_string()}}});
    for (stamp, tries) in [(nothing, 2), (counter, 1)] {
        let mut script = Script::new(1);
        script.server.create(JOB, job("train", 1));
        script.publish();
        assert_eq!(undo_patches(&mut script, 500, stamp), tries);
        assert_eq!(undo_patches(&mut script, 500, stamp), 1);
        let events = script.events("FailedUpdate");
        assert!(events.len() == 1 && events[0].contains("does not store it"), "{events:?}");

        script.wait(300);
        assert!(script.is_started("train"));
    }
}

#[test]
fn another_write_to_the_same_object_is_not_held_back() {
    let mut script = Script::new(1);
    script.server.create(JOB, job("train", 1));
    script.publish();
    assert_eq!(undo_patches(&mut script, 60, |_| json!({})), 2);
    script.edit(WatchedKind::ResourceFlavor, "pool", json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    script.wait(31);
    assert!(script.is_started("train"));
}

#[test]
fn a_write_that_a_user_keeps_undoing_is_repeated_at_once() {
    let mut script = Script::new(1);
    script.create(JOB, job("train", 2));
    for _ in 0..5 {
        script.edit(JOB, "train", json!({"spec": {"suspend": false}}));
        assert!(!script.is_started("train"));
    }
    script.wait(60);
    assert_eq!(script.events("FailedUpdate"), [""; 0]);
}
