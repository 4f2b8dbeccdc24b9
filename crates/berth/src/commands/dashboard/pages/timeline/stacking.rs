//! Stacks a pool's jobs, so that the height of each is the amount that it holds and none hides another.

use berth_report::answers::Span;
use jiff::Timestamp;

/// Amounts have three decimals at most, so anything smaller is an error of rounding.
const TOLERANCE: f64 = 1e-6;

/// A rectangle of the chart. A job gets several if no gap is high enough for it.
pub(super) struct Block<'a> {
    pub(super) span: &'a Span,
    pub(super) bottom: f64,
    pub(super) height: f64,
}

/// The blocks stay below `quota` as long as the amounts that are held at one time do.
pub(super) fn stack<'a>(spans: impl Iterator<Item = &'a Span>, quota: f64) -> Vec<Block<'a>> {
    let mut spans = Vec::from_iter(spans);
    spans.sort_by_key(|span| (span.start, std::cmp::Reverse(span.end.unwrap_or(Timestamp::MAX))));
    let (mut blocks, mut open) = (Vec::<Block>::new(), Vec::<usize>::new());
    for span in spans {
        open.retain(|&index| blocks[index].span.end.is_none_or(|end| Some(end) > span.start));
        open.sort_by(|&a, &b| blocks[a].bottom.total_cmp(&blocks[b].bottom));
        let (mut gaps, mut level) = (Vec::new(), 0.0);
        for Block { bottom, height, .. } in open.iter().map(|&index| &blocks[index]) {
            gaps.extend((bottom - level > TOLERANCE).then_some((level, bottom - level)));
            level = bottom + height;
        }
        gaps.push((level, f64::INFINITY));
        let holds_all = |&(bottom, room): &(f64, f64)| room.min(quota - bottom) + TOLERANCE >= span.amount;
        let mut left = span.amount;
        for &(bottom, room) in &gaps[gaps.iter().position(holds_all).unwrap_or(0)..] {
            open.push(blocks.len());
            blocks.push(Block { span, bottom, height: left.min(room) });
            left -= room;
            if left <= TOLERANCE {
                break;
            }
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_split_only_if_no_gap_under_the_quota_holds_it() {
        let span = |amount, start: Option<i64>, end: i64| {
            let [start, end] = [start, Some(end)].map(|second| Timestamp::from_second(second?).ok());
            Span { job: None, amount, start, end }
        };
        let spans = [span(2.0, None, 20), span(2.0, None, 10), span(1.0, Some(10), 40), span(3.0, Some(20), 30)];
        let blocks =
            |quota| Vec::from_iter(stack(spans.iter(), quota).iter().map(|block| (block.bottom, block.height)));
        assert_eq!(blocks(4.0), [(0.0, 2.0), (2.0, 2.0), (2.0, 1.0), (0.0, 2.0), (3.0, 1.0)]);
        assert_eq!(blocks(8.0)[3..], [(3.0, 3.0)]);
    }
}
