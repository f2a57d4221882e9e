//! Parses the `PITCHSTONE_*` environment variables. Values ignore case and outer spaces, and a blank value
//! counts as unset.

use std::path::PathBuf;
use std::time::Duration;

use pitchstone_codegen::pass_names;
use pitchstone_codegen::toolchain::{Environment, Kind};

use crate::error::refuse;
use crate::types::PoolKind;
use crate::{Error, Result};

/// The device that a [`Cuda`](crate::Cuda) should open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeviceChoice {
    Gpu(u32),
    Simulator,
}

/// Returns the name of every setting, and whether its current value is valid.
pub fn check_settings(environment: &Environment) -> Vec<(&'static str, Result<()>)> {
    vec![
        ("PITCHSTONE_BUDGET", budget(environment).map(drop)),
        ("PITCHSTONE_CACHE", Ok(())),
        ("PITCHSTONE_COMPILER", Kind::wanted(environment).map(drop).map_err(Error::toolchain)),
        ("PITCHSTONE_DEVICE", device(environment).map(drop)),
        ("PITCHSTONE_DRIVER", Ok(())),
        ("PITCHSTONE_DUMP", dump(environment).map(drop)),
        ("PITCHSTONE_MEMORY", memory(environment).map(drop)),
        ("PITCHSTONE_NCCL", Ok(())),
        ("PITCHSTONE_PASSES", optional_passes(environment).map(drop)),
        ("PITCHSTONE_RENDEZVOUS", rendezvous(environment).map(drop)),
        ("PITCHSTONE_SANITIZER", sanitizer(environment).map(drop)),
        ("PITCHSTONE_SCHEDULE", schedule(environment).map(drop)),
        ("PITCHSTONE_SEED", random_seed_in(environment).map(drop)),
        ("PITCHSTONE_TIMEOUT", timeout(environment).map(drop)),
        ("PITCHSTONE_TOKEN", Ok(())),
        ("PITCHSTONE_TUNING", Ok(())),
    ]
}

/// Reads and parses a variable. If `parse` rejects the value, the error tells the user to use `good`.
pub(crate) fn parsed<T>(
    environment: &Environment,
    variable: &str,
    good: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = environment.var(variable) else { return Ok(None) };
    match parse(&value.to_string_lossy().trim().to_lowercase()) {
        None => refuse!(InvalidInput, "{variable} is set to {value:?}; use {good}"),
        value => Ok(value),
    }
}

pub(crate) fn device(environment: &Environment) -> Result<Option<DeviceChoice>> {
    parsed(environment, "PITCHSTONE_DEVICE", "one of: cuda:N (such as cuda:0), sim", |text| match text {
        "sim" => Some(DeviceChoice::Simulator),
        _ => text.strip_prefix("cuda:")?.parse().ok().map(DeviceChoice::Gpu),
    })
}

pub(crate) fn driver(environment: &Environment) -> Option<PathBuf> {
    environment.path("PITCHSTONE_DRIVER")
}

pub(crate) fn memory(environment: &Environment) -> Result<Option<PoolKind>> {
    let choices = [("managed", PoolKind::Managed), ("device", PoolKind::Device)];
    environment.choice("PITCHSTONE_MEMORY", &choices).map_err(Error::toolchain)
}

/// Returns whether the compiler's optional passes run.
pub(crate) fn optional_passes(environment: &Environment) -> Result<bool> {
    let choice = environment.choice("PITCHSTONE_PASSES", &[("all", true), ("required", false)]);
    Ok(choice.map_err(Error::toolchain)?.unwrap_or(true))
}

/// Returns the passes after which the IR is printed.
pub(crate) fn dump(environment: &Environment) -> Result<Vec<&'static str>> {
    let good = format!(
        "all, or some of these with commas between them: {}",
        pass_names().collect::<Vec<_>>().join(", ")
    );
    let named = |text: &str| match text {
        "all" => Some(pass_names().collect()),
        _ => text.split(',').map(|name| pass_names().find(|&pass| pass == name.trim())).collect(),
    };
    Ok(parsed(environment, "PITCHSTONE_DUMP", &good, named)?.unwrap_or_default())
}

/// The mode of the simulator's sanitizer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sanitizer {
    On,
    Off,
    /// On, and each launch is first rerun with each of its barriers removed.
    Barriers,
}

pub(crate) fn sanitizer(environment: &Environment) -> Result<Sanitizer> {
    let choices = [("on", Sanitizer::On), ("off", Sanitizer::Off), ("barriers", Sanitizer::Barriers)];
    Ok(environment
        .choice("PITCHSTONE_SANITIZER", &choices)
        .map_err(Error::toolchain)?
        .unwrap_or(Sanitizer::On))
}

/// Returns how many instructions the simulator may issue without any block ending, before it reports an
/// endless loop.
pub(crate) fn budget(environment: &Environment) -> Result<Option<u64>> {
    let positive = |text: &str| text.parse().ok().filter(|&budget| budget > 0);
    parsed(environment, "PITCHSTONE_BUDGET", "a whole number from 1 to 2^64 - 1", positive)
}

/// Returns how long a rank waits for the others.
pub(crate) fn timeout(environment: &Environment) -> Result<Option<Duration>> {
    let positive =
        |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|it| !it.is_zero());
    parsed(environment, "PITCHSTONE_TIMEOUT", "a positive number of seconds, such as 60 or 0.5", positive)
}

/// Returns the host and port at which rank 0 listens for the other ranks.
pub(crate) fn rendezvous(environment: &Environment) -> Result<Option<(String, u16)>> {
    parsed(environment, "PITCHSTONE_RENDEZVOUS", ADDRESS_FORM, host_and_port)
}

pub(crate) const ADDRESS_FORM: &str = "HOST:PORT, such as node01:29400 or [::1]:29400";

pub(crate) fn host_and_port(text: &str) -> Option<(String, u16)> {
    let (host, port) = text.trim().rsplit_once(':')?;
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let host = bracketed.or((!host.contains(':')).then_some(host))?;
    let is_name = !host.is_empty() && !host.contains(|c: char| c.is_whitespace() || c == '/');
    Some((host.to_owned(), port.parse().ok().filter(|&port| is_name && port > 0)?))
}

/// Returns the seed of the simulator's schedule.
pub(crate) fn schedule(environment: &Environment) -> Result<Option<u64>> {
    seed(environment, "PITCHSTONE_SCHEDULE")
}

/// Returns the seed for `random_vec`, if `PITCHSTONE_SEED` sets one.
pub fn random_seed() -> Result<Option<u64>> {
    random_seed_in(&Environment::current())
}

pub(crate) fn random_seed_in(environment: &Environment) -> Result<Option<u64>> {
    seed(environment, "PITCHSTONE_SEED")
}

fn seed(environment: &Environment, variable: &str) -> Result<Option<u64>> {
    parsed(environment, variable, "a whole number from 0 to 2^64 - 1", |text| text.parse().ok())
}
