//! The total resources of a Slurm job (its trackable resources, or TRES), and the equivalent pods.

use super::Pods;
use super::lines::quoted;

#[derive(Default)]
pub(super) struct Tres {
    pub(super) nodes: u32,
    pub(super) cpus: u32,
    pub(super) memory_mib: u64,
    pub(super) gpus: u32,
    pub(super) gpu_types: Vec<String>,
}

impl Tres {
    /// Reads a list such as `billing=4,cpu=4,gres/gpu:a100=2,gres/gpu=2,mem=16G,node=1`. The error is worded to follow
    /// the list's text.
    pub(super) fn parse(list: &str) -> Result<Self, String> {
        let (mut tres, mut all_gpus, mut typed_gpus) = (Self::default(), None, 0_u32);
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let is_word = |c: char| c.is_ascii_graphic() || c == ' ';
            let Some((name, amount)) = entry.split_once('=').filter(|(name, _)| name.chars().all(is_word)) else {
                return Err(format!("has {}, which is not of the form cpu=4", quoted(entry)));
            };
            let (name, amount) = (name.trim().to_ascii_lowercase(), amount.trim());
            let refusal = |why| format!("has {}, whose amount {why}", quoted(entry));
            match name.as_str() {
                "node" => tres.nodes = count(amount).map_err(refusal)?,
                "cpu" => tres.cpus = count(amount).map_err(refusal)?,
                "mem" => tres.memory_mib = mebibytes(amount).map_err(refusal)?,
                "gres/gpu" => all_gpus = Some(count(amount).map_err(refusal)?),
                _ => {
                    if let Some(gpu_type) = name.strip_prefix("gres/gpu:") {
                        typed_gpus = typed_gpus.saturating_add(count(amount).map_err(refusal)?);
                        tres.gpu_types.push(gpu_type.to_owned());
                    }
                }
            }
        }
        // `gres/gpu` counts the GPUs of every type once more, but a site may track the types alone.
        tres.gpus = all_gpus.unwrap_or(typed_gpus);
        if tres.cpus == 0 {
            return Err("has no CPUs; it must be a list such as cpu=4,mem=16G,node=1".to_owned());
        }
        Ok(tres)
    }

    /// One pod for each node. sacct does not say what the job had on which node, so it is spread evenly. Where the CPUs
    /// or GPUs do not divide, the first pods have one more.
    pub(super) fn pods(&self) -> Vec<Pods> {
        let nodes = self.nodes.max(1);
        let mut bounds = [0, self.cpus % nodes, self.gpus % nodes, nodes];
        bounds.sort_unstable();
        let pods = |(first, end): (u32, u32)| {
            let share = |total: u32| u64::from(total / nodes + u32::from(first < total % nodes));
            let gpus = Some(share(self.gpus)).filter(|gpus| *gpus > 0);
            Pods {
                count: end - first,
                cpu_milli: share(self.cpus) * 1000,
                memory_mib: Some(self.memory_mib / u64::from(nodes)).filter(|memory| *memory > 0),
                gpus,
                models: if gpus.is_some() { self.gpu_types.clone() } else { Vec::new() },
            }
        };
        bounds.windows(2).map(|pair| (pair[0], pair[1])).filter(|(first, end)| first < end).map(pods).collect()
    }
}

/// A number and the power of 1024 that its suffix stands for, if it has one.
fn with_suffix(text: &str) -> Option<(f64, Option<i32>)> {
    let suffix = text.chars().last().and_then(|last| "KMGTP".find(last.to_ascii_uppercase()));
    let number = if suffix.is_some() { &text[..text.len() - 1] } else { text };
    let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
    Some((number.parse().ok().filter(|_| is_plain)?, suffix.map(|index| index as i32 + 1)))
}

/// sacct may write 2048 as `2K`.
pub(super) fn count(text: &str) -> Result<u32, String> {
    match with_suffix(text) {
        Some((number, Some(1))) if number * 1024.0 <= i32::MAX.into() => Ok((number * 1024.0).round() as u32),
        _ => super::row::whole_number(text),
    }
}

/// Slurm's suffixes are powers of 1024, and memory without one is in MiB.
pub(super) fn mebibytes(text: &str) -> Result<u64, String> {
    let amount = with_suffix(text).map(|(number, power)| number * 1024_f64.powi(power.unwrap_or(2) - 2));
    let amount = amount.filter(|amount| *amount < 1e12).map(|amount| amount.round() as u64);
    amount.ok_or_else(|| "is not an amount of memory such as 1500M or 1.50G".to_owned())
}
