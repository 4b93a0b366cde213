//! The C ABI. It decodes handles, integers and pointers, calls the engine, and holds no logic.
//!
//! Each module is a section of tensor.h, and its doc comments are the manual; `make generate` writes it. What the header's
//! conventions ask of a C caller is what makes each `unsafe` entry point sound.

#![cfg_attr(not(feature = "hosted"), no_std)]
#![allow(non_camel_case_types, reason = "these are the C names")]
#![allow(clippy::missing_safety_doc, reason = "the header's conventions state it once")]

#[cfg(all(target_arch = "arm", target_os = "none"))]
mod arm_memory;
pub mod backend;
pub mod backend_commands;
pub mod borrowed;
mod call;
pub mod context;
pub mod copies;
pub mod counters;
pub mod data;
pub mod devices;
pub mod dlpack;
pub mod errors;
mod exchange;
pub mod files;
pub mod kernels;
pub mod mel;
mod model_calls;
pub mod models;
pub mod opencl;
pub mod ops;
pub mod parallel;
pub mod paths;
mod pointers;
pub mod port;
pub mod profile;
pub mod recordings;
pub mod saving;
pub mod tensors;
pub mod types;
pub mod views;
