//! The liveness and readiness probes.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{StatusCode, Uri};
use berth_api::config::HealthProbes;

use crate::server::certificate::ServingCertificate;

/// The scheduler's thread sends a heartbeat at least once a second. After this long without one, liveness fails.
const STUCK_AFTER: Duration = Duration::from_secs(120);

/// The state that the probes report. They are served from the start of the process, even before the API server is
/// reached.
#[derive(Clone, Default)]
pub(crate) struct Probes {
    /// None until the scheduler runs.
    last_heartbeat: Arc<Mutex<Option<Instant>>>,
    certificate: Arc<OnceLock<ServingCertificate>>,
}

impl Probes {
    pub(crate) fn heartbeat(&self) {
        *self.last_heartbeat.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    /// Records that the webhook server is listening, with this certificate.
    pub(crate) fn set_serving(&self, certificate: ServingCertificate) {
        self.certificate.get_or_init(|| certificate);
    }

    fn liveness(&self) -> Result<(), &'static str> {
        let last_heartbeat = *self.last_heartbeat.lock().unwrap_or_else(PoisonError::into_inner);
        last_heartbeat.is_none_or(|beat| beat.elapsed() < STUCK_AFTER).then_some(()).ok_or("the scheduler is stuck")
    }

    /// Readiness does not wait for the caches to sync. Listing may need this process's conversion webhook.
    fn readiness(&self) -> Result<(), &'static str> {
        let certificate = self.certificate.get().ok_or("the settings are still being read from the cluster")?;
        certificate.is_ready().then_some(()).ok_or("there is no serving certificate yet")
    }

    pub(super) fn router(self, health: HealthProbes) -> Router {
        Router::new().fallback(async move |uri: Uri| {
            let health_check = match uri.path() {
                path if path == health.readiness_path => self.readiness(),
                path if path == health.liveness_path => self.liveness(),
                _ => return (StatusCode::NOT_FOUND, "not found"),
            };
            health_check.map_or_else(|why| (StatusCode::SERVICE_UNAVAILABLE, why), |()| (StatusCode::OK, "ok"))
        })
    }
}
