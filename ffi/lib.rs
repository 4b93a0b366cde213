//! The C ABI. It decodes handles, integers and pointers, calls the engine, and holds no logic.
//!
//! Each module is a section of tensor.h, and its doc comments are the manual. What the header's
//! conventions ask of a C caller is what makes each `unsafe` entry point sound.

#![cfg_attr(not(feature = "hosted"), no_std)]
#![allow(non_camel_case_types, reason = "these are the C names")]
#![allow(clippy::missing_safety_doc, reason = "the header's conventions state it once")]
#![allow(dead_code, reason = "constants and struct fields are there for the header")]

#[cfg(all(target_arch = "arm", target_os = "none"))]
mod arm_memory;
mod backend;
mod backend_commands;
mod borrowed;
mod call;
mod context;
mod copies;
mod counters;
mod data;
mod devices;
mod dlpack;
mod errors;
mod exchange;
mod files;
mod kernels;
mod opencl;
mod ops;
mod parallel;
mod paths;
mod pointers;
mod port;
mod profile;
mod recordings;
mod saving;
mod tensors;
mod types;
mod views;
