//! Runs the matching of requests against devices beside the scheduler's thread.

use berth_api::device_selector::STACK_BYTES;
use tokio::sync::oneshot;

use super::Error;
use crate::controller::Controller;
use crate::store::DeviceResult;

#[derive(Default)]
pub(super) struct DeviceThread(Option<oneshot::Receiver<DeviceResult>>);

impl DeviceThread {
    /// Starts the controller's next work, if it has any.
    pub(super) fn start(&mut self, controller: &mut Controller) -> Result<(), Error> {
        let Some(work) = controller.take_device_work() else { return Ok(()) };
        let (sender, receiver) = oneshot::channel();
        std::thread::Builder::new()
            .name("devices".into())
            .stack_size(STACK_BYTES)
            .spawn(|| sender.send(work.run()).is_ok())?;
        self.0 = Some(receiver);
        Ok(())
    }

    /// Never resolves while no work is under way. It can be cancelled, and called again.
    pub(super) async fn result(&mut self) -> Result<DeviceResult, Error> {
        let Some(receiver) = &mut self.0 else { return std::future::pending().await };
        let result = receiver.await;
        self.0 = None;
        result.map_err(|_| Error::DeviceThreadStopped)
    }
}
