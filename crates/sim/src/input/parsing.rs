//! Parses files on several threads, since parsing is most of the cost of reading. Documents are delivered in their
//! order.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

use berth_api::documents::{self, Document, DocumentError, Documents};

use super::File;
use crate::Progress;

/// More threads would only wait for the single thread that validates the documents.
const MAX_THREADS: usize = 4;
const BATCH_SIZE: usize = 64;
/// How many batches a thread may parse in advance. This is about one of [`documents::parts`].
const BATCHES_AHEAD: usize = 12;

type Parsed = Result<Document, DocumentError>;

/// Calls `take` with each document and the index of its file. The rest of a file is skipped after its first error.
pub(super) fn parse(files: &[File], progress: Progress, mut take: impl FnMut(usize, Parsed) -> ControlFlow<()>) {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let total: usize = files.iter().map(|file| file.text.len()).sum();
    let (mut parts_by_thread, mut order) = (Vec::from_iter((0..threads).map(|_| Vec::new())), Vec::new());
    for (file, File { text, .. }) in files.iter().enumerate() {
        for part in documents::parts(text) {
            order.push((file, part.bytes_left()));
            parts_by_thread[(order.len() - 1) % threads].push((file, part));
        }
    }
    // The index of the last file for which an error was delivered.
    let broken = &AtomicUsize::new(usize::MAX);
    std::thread::scope(|scope| {
        let spawn = |parts| {
            let (sender, batches) = sync_channel(BATCHES_AHEAD);
            scope.spawn(move || send(parts, broken, &sender));
            batches
        };
        let (channels, mut done) = (Vec::from_iter(parts_by_thread.into_iter().map(spawn)), 0);
        for ((file, bytes), batches) in order.into_iter().zip(channels.iter().cycle()) {
            for document in batches.iter().take_while(|batch| !batch.is_empty()).flatten() {
                if broken.load(Ordering::Relaxed) == file {
                    continue;
                }
                if document.is_err() {
                    broken.store(file, Ordering::Relaxed);
                }
                if take(file, document).is_break() {
                    return;
                }
            }
            done += bytes;
            progress(done as u64, total as u64);
        }
    });
}

/// Parses one thread's parts. An empty batch marks the end of a part. The rest of a file with an error is not parsed.
fn send(parts: Vec<(usize, Documents)>, broken: &AtomicUsize, sender: &SyncSender<Vec<Parsed>>) -> Option<()> {
    for (file, part) in parts {
        let mut part = part.take_while(|_| broken.load(Ordering::Relaxed) != file);
        loop {
            let batch = Vec::from_iter(part.by_ref().take(BATCH_SIZE));
            let is_end = batch.is_empty();
            sender.send(batch).ok()?;
            if is_end {
                break;
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::{ControlFlow, File, parse};

    #[test]
    fn a_long_file_keeps_its_order_and_its_lines_and_ends_at_its_first_error() {
        let document =
            |index| if index % 30_000 == 29_999 { "a: [\n---\n".into() } else { format!("i: {index}\n---\n") };
        let texts = [(0..90_000).map(document).collect(), "i: 0".to_owned()];
        let (files, mut seen) = (texts.map(|text| File::new("", text)), Vec::new());
        parse(&files, &mut |_, _| {}, |file, parsed| {
            seen.push((file, parsed.ok().map(|document| (document.line as u64, document.value["i"].as_u64()))));
            ControlFlow::Continue(())
        });
        let before_error = (0..29_999).map(|index| (0, Some((2 * index + 1, Some(index)))));
        assert!(seen.into_iter().eq(before_error.chain([(0, None), (1, Some((1, Some(0))))])));
    }
}
