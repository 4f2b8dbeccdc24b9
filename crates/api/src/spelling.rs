//! Suggests the name that was probably meant.

/// Advice to append to a message about an unknown name.
pub fn suggestion<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    nearest(wrong, known).map_or("correct it or remove it".into(), |name| format!("did you mean {name}?"))
}

/// The known name that is most like `wrong`, if it is close enough for `wrong` to be a typo.
pub fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // `gpus` is nearer to `nvidia.com/gpu` than to `cpu`.
    let lacks_domain = |name: &str| {
        name.split_once('/').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(wrong.trim_end_matches('s')))
    };
    let distance = |name: &str| match lacks_domain(name) {
        true => Some(0),
        false => (name.len().abs_diff(wrong.len()) <= 3).then(|| edits(wrong, name)),
    };
    let closest = known.filter_map(|name| Some((distance(name)?, name))).min();
    closest.filter(|(edits, name)| *edits <= (name.len() / 2).min(3)).map(|(_, name)| name)
}

/// Like [`nearest`] but stricter, for cases in which an unknown name may well be correct.
pub(crate) fn nearest_strict<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let max_edits = if typed.len() < 6 { 1 } else { 2 };
    let near = known.filter(|name| name.len().abs_diff(typed.len()) <= max_edits);
    near.map(|name| (edits(typed, name), name)).min().filter(|(edits, _)| *edits <= max_edits).map(|(_, name)| name)
}

/// The edit distance, ignoring case.
fn edits(from: &str, to: &str) -> usize {
    strsim::levenshtein(&from.to_ascii_lowercase(), &to.to_ascii_lowercase())
}
