//! The pages. Each fetches reports and renders them. To add one, add it to [`ROUTES`], and to the menu in `frame.rs`.

mod history;
mod job;
mod jobs;
mod nodes;
mod overview;
mod quota;
mod timeline;
mod usage;

pub(super) use self::usage::csv as usage_as_csv;
use super::failure::Answer;
use super::frame::Page;
use super::visit::Visit;

pub(super) struct Route {
    pub(super) path: &'static str,
    pub(super) render: fn(&Visit) -> Answer<Page>,
}

pub(super) const ROUTES: [Route; 9] = [
    Route { path: "/", render: overview::page },
    Route { path: "/jobs", render: jobs::page },
    Route { path: "/job", render: job::page },
    Route { path: "/timeline", render: timeline::page },
    Route { path: "/quota", render: quota::page },
    Route { path: "/nodes", render: nodes::list },
    Route { path: "/node", render: nodes::one },
    Route { path: "/history", render: history::page },
    Route { path: "/usage", render: usage::page },
];
