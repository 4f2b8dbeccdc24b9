//! Suggests the name that was probably meant.

/// The way out of a wrong name.
pub fn suggestion<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> String {
    nearest(wrong, known).map_or("correct it or remove it".into(), |name| format!("did you mean {name}?"))
}

/// None unless it is close enough for a slip of the pen.
pub fn nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let near = |name: &&str| name.len().abs_diff(wrong.len()) <= 3;
    let closest = known.filter(near).map(|name| (edits(wrong, name), name)).min();
    closest.filter(|(edits, name)| *edits <= (name.len() / 2).min(3)).map(|(_, name)| name)
}

/// Stricter than [`nearest`], for where a name that is not known may also be right.
pub fn closest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let slips = if typed.len() < 6 { 1 } else { 2 };
    let near = known.filter(|name| name.len().abs_diff(typed.len()) <= slips);
    near.map(|name| (edits(typed, name), name)).min().filter(|(edits, _)| *edits <= slips).map(|(_, name)| name)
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
