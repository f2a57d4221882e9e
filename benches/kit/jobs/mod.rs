//! The table of the algorithms' jobs. Each runs on random input.

pub mod basic;
mod filters;
pub mod keyed;
mod scans;
mod sorts;
pub mod tensor;

use crate::job::Job;

/// A job's name and group on the command line, and the function that makes it.
pub struct Entry {
    pub name: &'static str,
    pub group: &'static str,
    /// The name of the CUB baseline's function in `cuda/rivals`, if there is one.
    pub baseline: Option<&'static str>,
    /// Makes the job for a number of elements, which is a power of two.
    pub make: fn(usize) -> Job,
}

macro_rules! entries {
    ($($group:literal { $($name:literal $baseline:literal $make:expr,)* })*) => {
        &[$($(Entry {
            name: $name,
            group: $group,
            baseline: if $baseline.is_empty() { None } else { Some($baseline) },
            make: $make,
        },)*)*]
    };
}

/// Every job, by group. A line has the job's name, its CUB baseline or `""`, and the function that makes it.
pub const ALL: &[Entry] = entries! {
    "core" {
        "saxpy" "transform" basic::saxpy_job,
        "sum" "reduce" basic::sum_job,
        "scan" "scan" scans::of_integers::<u32>,
        "filter" "filter" filters::of_integers::<u32>,
        "histogram" "histogram" basic::histogram_job,
        "sort" "sort" sorts::of_integers::<u32>,
        "transpose" "" basic::transpose_job::<f32>,
        "matmul" "" basic::matmul_job,
        "softmax" "softmax" basic::softmax_job,
        "map-scan-map" "map_scan_map" scans::map_scan_map_job,
    }
    "passes" {
        "scan-u8" "scan_u8" scans::of_integers::<u8>,
        "scan-f32" "scan_f32" scans::of_floats::<f32>,
        "scan-f64" "scan_f64" scans::of_floats::<f64>,
        "scan-u64" "scan_u64" scans::of_integers::<u64>,
        "scan-pairs" "scan_pairs" scans::of_pairs,
        "filter-u8" "filter_u8" filters::of_integers::<u8>,
        "filter-f32" "filter_f32" filters::of_floats::<f32>,
        "filter-f64" "filter_f64" filters::of_floats::<f64>,
        "filter-u64" "filter_u64" filters::of_integers::<u64>,
        "filter-pairs" "filter_pairs" filters::of_pairs,
        "select" "select_flagged" filters::select_job,
        "partition" "partition" filters::partition_job,
        "argmin" "argmin" basic::extreme_job::<false>,
        "argmax" "argmax" basic::extreme_job::<true>,
        "histogram-even" "histogram_even" basic::histogram_even_job,
        "transpose-u8" "" basic::transpose_job::<u8>,
    }
    "keyed" {
        "unique" "unique" keyed::unique_job,
        "run-lengths" "run_lengths" keyed::run_lengths_job,
        "reduce-by-key" "reduce_by_key" keyed::reduce_by_key_job,
        "scan-by-key" "scan_by_key" keyed::scan_by_key_job,
        "segmented-reduce-4" "segmented_reduce" keyed::segmented_reduce_job::<4>,
        "segmented-reduce-256" "segmented_reduce" keyed::segmented_reduce_job::<256>,
        "segmented-reduce-65536" "segmented_reduce" keyed::segmented_reduce_job::<65536>,
        "segmented-sort-4" "segmented_sort" keyed::segmented_sort_job::<4>,
        "segmented-sort-256" "segmented_sort" keyed::segmented_sort_job::<256>,
        "segmented-sort-65536" "segmented_sort" keyed::segmented_sort_job::<65536>,
    }
    "sorts" {
        "sort-u8" "sort_u8" sorts::of_integers::<u8>,
        "sort-f32" "sort_f32" sorts::of_floats::<f32>,
        "sort-f64" "sort_f64" sorts::of_floats::<f64>,
        "sort-u64" "sort_u64" sorts::of_integers::<u64>,
        "sort-pairs" "sort_pairs" sorts::of_pairs,
        "sort-descending" "sort_descending" sorts::descending_job,
    }
    "orders" {
        "sort-by-key" "sort_by_key" sorts::by_key_job,
        "sort-by" "sort_by" sorts::by_comparison_job,
        "argsort" "argsort" sorts::argsort_job,
        "top-k" "top_k" sorts::top_k_job,
        "merge" "merge" sorts::merge_job,
        "lower-bound" "lower_bound" sorts::bound_job::<false>,
        "upper-bound" "upper_bound" sorts::bound_job::<true>,
    }
    "tensor" {
        "gemm" "" tensor::gemm_job::<false>,
        "gemm-thin" "" tensor::gemm_job::<true>,
        "attention-64" "" tensor::attention_job::<false, 64>,
        "attention-128" "" tensor::attention_job::<false, 128>,
        "attention-decode" "" tensor::attention_job::<true, 128>,
    }
};
