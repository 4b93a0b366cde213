//! The engine against trivial models, on fake devices that do everything as late as they may.

mod capacity;
mod coherence;
mod fake;
mod fusion;
mod handles;
mod layers;
mod layouts;
mod own_backend;
mod planner;
mod precision;
mod recordings;
mod refusals;
#[cfg(not(feature = "firmware-capacities"))] // Firmware has none of them.
mod rewrites;
mod sampling;
#[cfg(not(feature = "firmware-capacities"))] // Firmware packs nothing.
mod sharing;
mod simulation;
mod support;
