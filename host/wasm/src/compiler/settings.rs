//! How wasmtime is configured.

use std::num::NonZeroUsize;

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Result};

use crate::{errors::one_line, instance::GROWTH_STEP};

// How many memories, tables and core instances one component may have.
const MAX_MEMORIES: u32 = 4;
const MAX_TABLES: u32 = 16;
const MAX_CORE_INSTANCES: u32 = 256;

/// How many instances the pool has room for.
#[derive(Clone, Copy)]
pub(super) struct PoolSize {
    pub(super) flows: u32,
    pub(super) tools: u32,
}

/// An engine with a pool of this many instances. If the host lacks the address space for that, it has no pool.
pub(super) fn new_engine(size: PoolSize) -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(8 << 20).async_stack_size(9 << 20);
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    config.wasm_backtrace_max_frames(NonZeroUsize::new(32));

    match Engine::new(config.clone().allocation_strategy(pool(size))) {
        Ok(engine) => Ok(engine),
        Err(error) => {
            tracing::debug!("instances will not be pooled: {}", one_line(&error));
            // Each memory gets explicit bounds checks, instead of 4 GiB of address space.
            config
                .memory_reservation(0)
                .memory_guard_size(64 << 10)
                .memory_reservation_for_growth(GROWTH_STEP as u64);
            Engine::new(&config)
        }
    }
}

/// The pool has room for every flow to be as large as a component may be, so flows cannot keep tools from running.
/// Each memory takes 4 GiB of address space, so a tool that has several may have to wait for other tools to end.
fn pool(size: PoolSize) -> PoolingAllocationConfig {
    let instances = size.flows + size.tools;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances).total_stacks(instances);
    pool.max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .total_memories(size.flows * MAX_MEMORIES + size.tools);
    pool.max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .total_tables(instances * MAX_TABLES);
    pool.max_core_instances_per_component(MAX_CORE_INSTANCES)
        .total_core_instances(instances * MAX_CORE_INSTANCES);
    // An instance has some bytes for each function in its tables, and they are only touched on demand.
    pool.max_core_instance_size(4 << 20);
    pool.table_elements(50_000).table_keep_resident(64 << 10);
    // If the kernel can say which pages were written, resetting those pages is faster than unmapping them.
    // Python writes to 50 pages or more in even the shortest call, and each would otherwise fault again.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(4 << 20);
    }
    pool
}
