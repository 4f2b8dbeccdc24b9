//! The requests and responses of Berth's aggregated API. The responses are also the commands' `-o json` output, so
//! field names must not change.

mod difference;
mod nodes;
mod plan;
mod queue;
mod share;
mod top;
mod usage;
mod why;

use berth_api::finding::Finding;
use serde::{Deserialize, Serialize};

pub use self::difference::{Difference, ShadowDecision};
pub use self::nodes::{NodeInventory, NodeMap, NodeUse, PodOnNode};
pub use self::plan::{Effect, Plan, PlanOutcome, PlanQuery};
pub use self::queue::{EstimateStatus, PendingJob, QueueLength, QueueQuery, QueueReport, StartEstimate};
pub use self::share::{Balance, LocalShare, QuotaOwner, ScorePart, Share};
pub use self::top::{Pool, Team, TeamUsage, Top, UnavailableNodes};
pub use self::usage::{Grouping, Since, Usage, UsageQuery, UsageRow};
pub use self::why::{Detail, FailureSummary, JobPhase, LastEviction, StoppingJob, Why, WhyQuery};

/// The `health` report, for `berth doctor`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Health {
    pub findings: Vec<Finding>,
}
