#!/usr/bin/env bash
# Runs Pitchstone's GPU kit: the prebuilt test suite and benchmark that lie beside this script.
# It needs a GPU and nvcc, but no Rust and no network.
set -uo pipefail

usage() {
    cat <<'END'
Usage: run.sh RESULTS_FOLDER [STEP...] [OPTION...]

Runs the steps on plain device memory. Their logs and figures go to RESULTS_FOLDER as they come, and to
RESULTS_FOLDER/results.tar.gz after each step. A test or a job that does not pass is run again in a process of its own.

Steps (with none, info, bench, tests and nccl run):
  info        the GPU, the driver and the compiler
  bench       the core of the benchmark, against CUB, cuBLAS, cudarc, a copy and plain CUDA C
  passes      the benchmark of the other scans, filters, reductions and histograms
  keyed       the benchmark of the algorithms over runs and segments
  sorts       the benchmark of the other radix sorts
  orders      the benchmark of the sorts by a closure, top-k, merge and the searches
  tests       the test suite, less the tests that need managed memory or NCCL
  nccl        collectives on NVIDIA's NCCL: one rank, and then all GPUs if there are several
  tune        the sweep of the algorithms' tilings
  compare     only the tests that compare the simulator's results with the GPU's
  memcheck    the suite under compute-sanitizer's memcheck
  racecheck   the suite under compute-sanitizer's racecheck
  managed     the host's costs, saxpy and the sum on the managed pool; the only step that uses managed memory

Options:
  --filter TEXT       only the tests whose names hold TEXT; may be repeated
  --skip TEXT         not the tests whose names hold TEXT; may be repeated
  --log2 N,...        the algorithms' sizes, of 2^N elements, for the benchmark (16,20,24,28) and managed (16,24); tune takes the last
  --only JOB,...      only these jobs, such as sum,basic/product, or the groups algorithms, core, host, basic, varied and assorted
  --without-cub       leave CUB and cuBLAS out of bench
  --deadline SECONDS  end the whole run by then (570)
  --limit SECONDS     stop a step's process that takes longer (450)

CUDA_HOME names the toolkit, and COMPUTE_SANITIZER that tool, if they are not on PATH. PITCHSTONE_NCCL names
libnccl.so.2, if the loader does not find it.
END
}

refuse() {
    printf 'run.sh: %s\n\n%s\n' "$1" "$(usage)" >&2
    exit 2
}

all_steps=(info bench passes keyed sorts orders tests nccl tune compare memcheck racecheck managed)
is_step() {
    [[ " ${all_steps[*]} " == *" $1 "* ]]
}

[[ ${1:-} != -h && ${1:-} != --help ]] || { usage; exit; }
# A step's name as the first argument suggests that the folder was forgotten.
# The names listed below are accepted as folders anyway.
[[ -n ${1:-} && $1 != -* ]] && { [[ $1 =~ ^(managed|passes|keyed|sorts|orders|nccl)$ ]] || ! is_step "$1"; } || refuse "name the folder for the results first"
out=$1
shift
steps=() selection=(--skip managed --skip nccl::) measure=() limit=450 deadline=570
while (($#)); do
    is_step "$1" && { steps+=("$1"); shift; continue; }
    case $1 in
        --without-cub) measure+=("$1"); shift; continue ;;
        --filter | --skip | --only) [[ -n ${2:-} ]] || refuse "$1 needs a text" ;;
        --log2) [[ ${2:-} =~ ^[0-9]+(,[0-9]+)*$ ]] || refuse "$1 needs numbers" ;;
        --limit | --deadline) [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || refuse "$1 needs a number" ;;
        *) refuse "there is no step or option '$1'" ;;
    esac
    case $1 in
        --filter) selection+=("$2") ;;
        --skip) selection+=(--skip "$2") ;;
        --log2 | --only) measure+=("$1" "$2") ;;
        --limit) limit=$2 ;;
        --deadline) deadline=$2 deadline_given=1 ;;
    esac
    shift 2
done
((${#steps[@]})) || steps=(info bench tests nccl)
# If --limit was raised and no --deadline was given, extend the deadline so that every step can use its limit.
[[ -n ${deadline_given:-} ]] || ((limit <= 450)) || deadline=$((limit * ${#steps[@]} + 120))

kit=$(cd "$(dirname "$0")" && pwd) || exit
mkdir -p "$out" && out=$(cd "$out" && pwd) || exit
# Copying the kit to this host may have dropped the execute permissions.
gunzip --keep --force "$kit/suite.gz" "$kit/bench.gz" && chmod +x "$kit/suite" "$kit/bench" || exit

# Name the device explicitly, so that a host without a working GPU fails instead of using the simulator.
export PITCHSTONE_DEVICE=${PITCHSTONE_DEVICE:-cuda:0} PITCHSTONE_COMPILER=${PITCHSTONE_COMPILER:-nvcc}
export PITCHSTONE_MEMORY=device
PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin
sanitizer=${COMPUTE_SANITIZER:-compute-sanitizer}

# The time limit in seconds for rerunning one test or job alone.
# It is short, so that a hang leaves time for the others.
ALONE=60

# Runs a command for at most $1 seconds, and not past the deadline. Returns 124 if it stops the command.
bounded() {
    local most=$((deadline - SECONDS < $1 ? deadline - SECONDS : $1)) start=$SECONDS status
    ((most > 0)) || return 124
    timeout --kill-after=5 "$most" "${@:2}"
    status=$?
    ((status == 137 && SECONDS - start >= most)) && return 124
    return $status
}

info() {
    echo "Pitchstone @REVISION@, $(date -u +%FT%TZ)"
    uname -srm
    echo "$(nproc) cores"
    env | grep '^PITCHSTONE_' | sort
    # Pitchstone also looks for nvcc elsewhere, and the other steps fail if it finds none.
    for tool in nvidia-smi nvcc "$sanitizer"; do
        command -v "$tool" >/dev/null || echo "There is no $tool on PATH."
    done
    command -v nvidia-smi >/dev/null && bounded "$ALONE" nvidia-smi
    ! command -v nvcc >/dev/null || bounded "$ALONE" nvcc --version
}

# Runs a command and adds its output to the step's log.
logged() {
    "$@" 2>&1 | tee -a "$out/$step.log"
}

# Reruns each entry of `names` that the log does not show as passed, by calling the function `$1` on it.
# A GPU fault destroys the context and fails every later test in the process, so only a rerun in a new process
# shows which tests are really at fault.
again_alone() {
    local name passed=0 culprits=() untried=0 not_passed
    mapfile -t not_passed < <(grep -vxFf <(sed -nE 's/^(test|job) ([^ ]+)( - should panic)? \.\.\. (ok|ignored.*)$/\2/p' "$out/$step.log") <<<"$names")
    for name in "${not_passed[@]}"; do
        ((SECONDS < deadline)) || { ((++untried)); continue; }
        logged echo "-- $name, alone"
        if logged "$1" "$name"; then ((++passed)); else culprits+=("$name"); fi
    done
    ((${#not_passed[@]})) && detail="; alone, $passed passed and ${#culprits[@]} failed${culprits:+ (${culprits[*]})}"
    ((untried == 0)) || detail+=", with no time for $untried"
}

# Runs the suite under the command in `wrapper`, if any.
suite() {
    local status names
    names=$("$kit/suite" --list "$@" | sed -n 's/: test$//p')
    [[ -n $names ]] || { logged echo "No test is selected."; return 1; }
    logged bounded "$limit" "${wrapper[@]}" "$kit/suite" "$@"
    status=$?
    ((status == 0)) || ! grep -q '^running ' "$out/$step.log" || again_alone one_test
    return $status
}

one_test() {
    bounded "$ALONE" "${wrapper[@]}" "$kit/suite" --exact "$1"
}

nccl() {
    NCCL_DEBUG=${NCCL_DEBUG:-VERSION} suite --nocapture nccl:: || return
    ! grep -q 'left out: ' "$out/$step.log" || return 77
}

sanitize() {
    command -v "$sanitizer" >/dev/null || { logged echo "There is no $sanitizer."; return 77; }
    # Ignore API errors, which some tests cause on purpose, and do not follow child processes such as nvcc.
    local wrapper=("$sanitizer" --tool "$1" --error-exitcode 9 --report-api-errors no --target-processes application-only)
    suite "${selection[@]}"
}

bench() {
    local status names options=("$@")
    names=$("$kit/bench" "$@" --list 2>/dev/null)
    logged bounded "$limit" "$kit/bench" "$@" --json "$out/$step.json"
    status=$?
    # If there is no JSON file, the benchmark could not start, and rerunning its jobs alone would not help.
    ((status == 0)) || [[ ! -f $out/$step.json ]] || again_alone one_job
    return $status
}

one_job() {
    bounded "$ALONE" "$kit/bench" "${options[@]}" --only "$1" --json "$out/$step.alone.${1//\//.}.json"
}

# Prints the names of the logs and JSON files of the steps given as arguments.
files_of() {
    local step
    for step; do
        (cd "$out" && find . -maxdepth 1 \( -name "$step.log" -o -name "$step*.json" \) -printf '%P\n')
    done | sort -u
}

archive() {
    { echo summary.txt; files_of "${steps[@]}"; } |
        tar -czf "$out/results.tar.gz.unfinished" -C "$out" --transform 's,^,results/,' -T - &&
        mv "$out/results.tar.gz.unfinished" "$out/results.tar.gz"
}

files_of "${steps[@]}" | (cd "$out" && xargs rm -f)
failed=0 summary="" wrapper=()
for step in "${steps[@]}"; do
    echo "== $step"
    start=$SECONDS detail=""
    # Write a failure first, which remains in the summary if the script is killed during the step.
    printf '%s%-10s         FAILED: cut off\n' "$summary" "$step" >"$out/summary.txt"
    : >>"$out/$step.log"
    if ((SECONDS >= deadline)); then
        (exit 124)
    else
        case $step in
            info) logged info ;;
            tests) suite "${selection[@]}" ;;
            nccl) nccl ;;
            compare) suite --skip managed agreement:: ;;
            bench) bench --only core,host,basic,varied,assorted "${measure[@]}" ;;
            passes | keyed | sorts | orders) bench --only "$step" "${measure[@]}" ;;
            tune) bench "${measure[@]}" --sweep ;;
            managed) PITCHSTONE_MEMORY=managed bench --only host,saxpy,sum --log2 16,24 --without-cub "${measure[@]}" ;;
            *) sanitize "$step" ;;
        esac
    fi
    case $? in
        0) verdict=ok ;;
        77) verdict="not run" ;;
        124) verdict="FAILED: stopped, by the limit of $limit s or the deadline of $deadline s" failed=1 ;;
        *) verdict=FAILED failed=1 ;;
    esac
    summary+=$(printf '%-10s %4d s  %s' "$step" $((SECONDS - start)) "$verdict$detail")$'\n'
    printf %s "$summary" >"$out/summary.txt"
    archive || failed=1
done
printf '\n%sThe results are in %s\n' "$summary" "$out/results.tar.gz"
exit $failed
