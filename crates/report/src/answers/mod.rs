//! What the aggregated API answers. As JSON, these are also the output of the commands that ask.

mod difference;
mod line;
mod nodes;
mod plan;
mod share;
mod top;
mod usage;
mod why;

use berth_api::finding::Finding;
use serde::{Deserialize, Serialize};

pub use self::difference::{Difference, Dissent};
pub use self::line::{Line, LineQuery, Outlook, QueueLength, Start, Waiter};
pub use self::nodes::{NodeMap, NodeUse, Occupant, Survey};
pub use self::plan::{Effect, Fate, Plan, PlanQuery};
pub use self::share::{Balance, LocalShare, Member, Points, Share};
pub use self::top::{Closed, Pool, Team, Top, Use};
pub use self::usage::{Grouping, Since, Usage, UsageQuery, UsageRow};
pub use self::why::{Detail, Failure, Setback, Stage, Stopping, Why, WhyQuery};

/// What `berth doctor` asks the controller for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Health {
    pub findings: Vec<Finding>,
}
