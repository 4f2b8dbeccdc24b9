//! Guesses which key was meant.

/// The known key that `typed` is a slip or two away from, ignoring case.
pub(super) fn closest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let slips = if typed.len() < 6 { 1 } else { 2 };
    known
        .filter(|key| key.len().abs_diff(typed.len()) <= slips)
        .map(|key| (edit_distance(typed.as_bytes(), key.as_bytes()), key))
        .filter(|(distance, _)| *distance <= slips)
        .min()
        .map(|(_, key)| key)
}

fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, from) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, to) in b.iter().enumerate() {
            let best = (diagonal + usize::from(!from.eq_ignore_ascii_case(to))).min(row[j].min(row[j + 1]) + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}
