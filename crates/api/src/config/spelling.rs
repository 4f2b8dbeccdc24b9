//! Suggests the name that was probably meant.

/// The way out of a wrong name.
pub fn suggestion<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    let near = |name: &&str| name.len().abs_diff(wrong.len()) <= 3;
    let closest = known.filter(near).map(|name| (edits(wrong, name), name)).min();
    match closest.filter(|(edits, name)| *edits <= (name.len() / 2).min(3)) {
        Some((_, name)) => format!("did you mean {name}?"),
        None => "correct it or remove it".into(),
    }
}

/// How many letters must be added, dropped or changed, ignoring case.
fn edits(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (1..=to.len()).collect();
    for (index, letter) in from.bytes().enumerate() {
        let (mut diagonal, mut left) = (index, index + 1);
        for (above, other) in row.iter_mut().zip(to.bytes()) {
            left = (diagonal + usize::from(!letter.eq_ignore_ascii_case(&other))).min(left + 1).min(*above + 1);
            diagonal = std::mem::replace(above, left);
        }
    }
    row.last().copied().unwrap_or(from.len())
}
