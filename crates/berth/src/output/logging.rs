//! Sets up logging, from the `--zap-…` flags that Kueue's Deployments pass.

use berth_controller::Verbosity;
use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt, reload};

/// The highest numeric level that maps to INFO. Kueue ships with 2, which logs what happens to each Workload.
const MOST_VERBOSE_INFO: u8 = 2;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Logging")]
#[group(id = "logging")]
pub(crate) struct Options {
    /// error, info, debug, or a number: above 2, every request is logged [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<LevelFilter>,
    /// The form of each line [default: json]
    #[arg(long, value_name = "FORM", ignore_case = true)]
    zap_encoder: Option<Encoder>,
    /// Make console and debug the defaults
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    zap_devel: Option<bool>,
    /// Ignored; there are no stack traces
    #[arg(long, value_name = "LEVEL")]
    zap_stacktrace_level: Option<String>,
    /// The form of the time in each line [default: rfc3339nano]
    #[arg(long, value_name = "FORM", ignore_case = true)]
    zap_time_encoding: Option<TimeEncoding>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Encoder {
    Json,
    Console,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum TimeEncoding {
    Epoch,
    Millis,
    Nanos,
    Iso8601,
    Rfc3339,
    #[default]
    Rfc3339nano,
}

impl fmt::time::FormatTime for TimeEncoding {
    fn format_time(&self, out: &mut fmt::format::Writer<'_>) -> std::fmt::Result {
        let now = jiff::Timestamp::now();
        match self {
            Self::Epoch => write!(out, "{:.6}", now.as_duration().as_secs_f64()),
            Self::Millis => write!(out, "{}", now.as_millisecond()),
            Self::Nanos => write!(out, "{}", now.as_nanosecond()),
            Self::Iso8601 => write!(out, "{now:.3}"),
            Self::Rfc3339 => write!(out, "{now:.0}"),
            Self::Rfc3339nano => write!(out, "{now:.6}"),
        }
    }
}

fn level(text: &str) -> Result<LevelFilter, &'static str> {
    match (text.to_ascii_lowercase().as_str(), text.parse::<u8>()) {
        ("error" | "panic", _) => Ok(LevelFilter::ERROR),
        ("info", _) | (_, Ok(..=MOST_VERBOSE_INFO)) => Ok(LevelFilter::INFO),
        ("debug", _) | (_, Ok(_)) => Ok(LevelFilter::DEBUG),
        _ => Err("write error, info, debug or a number"),
    }
}

pub(crate) fn start(options: &Options) -> Verbosity {
    let is_development = options.zap_devel == Some(true);
    let level = options.zap_log_level.unwrap_or(if is_development { LevelFilter::DEBUG } else { LevelFilter::INFO });
    let is_console = options.zap_encoder.map_or(is_development, |encoder| encoder == Encoder::Console);
    install(level, is_console, options.zap_time_encoding.unwrap_or_default())
}

/// Logs only warnings and errors, as text. For interactive commands.
pub(crate) fn start_for_terminal() {
    drop(install(LevelFilter::WARN, true, TimeEncoding::default()));
}

fn install(level: LevelFilter, is_console: bool, times: TimeEncoding) -> Verbosity {
    let lines =
        fmt::layer().with_writer(crate::output::terminal::stderr).with_target(false).with_ansi(false).with_timer(times);
    let lines = if is_console { lines.boxed() } else { lines.json().flatten_event(true).boxed() };
    let targets =
        |level: LevelFilter| Targets::new().with_target("berth", level).with_default(level.min(LevelFilter::ERROR));
    let (filter, handle) = reload::Layer::new(targets(level));
    tracing_subscriber::registry().with(lines).with(filter).init();
    Box::new(move |is_verbose| drop(handle.reload(targets(if is_verbose { LevelFilter::DEBUG } else { level }))))
}
