#!/usr/bin/env bash
# Pitchstone's GPU kit. It needs a GPU and nvcc, but no Rust and no network.
set -uo pipefail

usage() {
    cat <<'END'
Usage: run.sh RESULTS_FOLDER [STEP...] [OPTION...]

Runs the steps on plain device memory, and writes RESULTS_FOLDER/results.tar.gz.

Steps (with none, the first three run):
  info        the GPU, the driver and the compiler
  bench       the benchmark against CUB, cuBLAS, a copy and plain CUDA C
  tests       the test suite, less the tests that need managed memory
  tune        the sweep of the algorithms' tilings
  compare     only the tests that compare the simulator's results with the GPU's
  memcheck    the suite under compute-sanitizer's memcheck
  racecheck   the suite under compute-sanitizer's racecheck

Options:
  --filter TEXT    only the tests whose names hold TEXT; may be repeated
  --skip TEXT      not the tests whose names hold TEXT; may be repeated
  --log2 N,...     the algorithms' sizes, of 2^N elements, for bench (16,20,24,28); tune takes the last
  --only JOB,...   only these jobs of bench and tune, such as sum,basic/product, or the groups algorithms, basic, varied and assorted
  --without-cub    leave CUB and cuBLAS out of bench
  --limit SECONDS  stop a step that takes longer (450)

CUDA_HOME names the toolkit, and COMPUTE_SANITIZER that tool, if they are not on PATH.
END
}

refuse() {
    printf 'run.sh: %s\n\n%s\n' "$1" "$(usage)" >&2
    exit 2
}

case ${1:-} in
    -h | --help) usage; exit ;;
    "" | -* | info | tests | bench | tune | compare | memcheck | racecheck) refuse "name the folder for the results first" ;;
esac
out=$1
shift
steps=() selection=(--skip managed) measure=() limit=450
while (($#)); do
    case $1 in
        info | tests | bench | tune | compare | memcheck | racecheck) steps+=("$1"); shift; continue ;;
        --without-cub) measure+=("$1"); shift; continue ;;
        --filter | --skip | --only) [[ -n ${2:-} ]] || refuse "$1 needs a text" ;;
        --log2) [[ ${2:-} =~ ^[0-9]+(,[0-9]+)*$ ]] || refuse "$1 needs numbers" ;;
        --limit) [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || refuse "$1 needs a number" ;;
        *) refuse "there is no step or option '$1'" ;;
    esac
    case $1 in
        --filter) selection+=("$2") ;;
        --skip) selection+=(--skip "$2") ;;
        --log2 | --only) measure+=("$1" "$2") ;;
        --limit) limit=$2 ;;
    esac
    shift 2
done
((${#steps[@]})) || steps=(info bench tests)

kit=$(cd "$(dirname "$0")" && pwd) || exit
mkdir -p "$out" || exit
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
results=$scratch/results
mkdir "$results"
# A copy may have lost its permissions on the way.
chmod +x "$kit/suite" "$kit/bench" 2>/dev/null

# The device is named outright, so that a host without a working GPU fails instead of using the simulator.
export PITCHSTONE_DEVICE=${PITCHSTONE_DEVICE:-cuda:0} PITCHSTONE_COMPILER=${PITCHSTONE_COMPILER:-nvcc}
export PITCHSTONE_MEMORY=device
PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin
sanitizer=${COMPUTE_SANITIZER:-compute-sanitizer}

bounded() {
    timeout --kill-after=10 "$limit" "$@"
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
    command -v nvidia-smi >/dev/null && bounded nvidia-smi
    ! command -v nvcc >/dev/null || bounded nvcc --version
}

# Runs the suite under the command given, if any.
suite() {
    "$kit/suite" --list "${selection[@]}" | grep ': test$' >/dev/null || { echo "No test is selected."; return 1; }
    bounded "$@" "$kit/suite" "${selection[@]}"
}

sanitize() {
    command -v "$sanitizer" >/dev/null || { echo "There is no $sanitizer."; return 77; }
    # Tests make driver calls fail on purpose, and nvcc needs no watching.
    suite "$sanitizer" --tool "$1" --error-exitcode 9 --report-api-errors no --target-processes application-only
}

failed=0
for step in "${steps[@]}"; do
    echo "== $step"
    start=$SECONDS
    case $step in
        info) info ;;
        tests) suite ;;
        bench) bounded "$kit/bench" "${measure[@]}" --json "$out/bench.json" ;;
        tune) bounded "$kit/bench" "${measure[@]}" --sweep --json "$out/tune.json" ;;
        compare) (selection=(--skip managed agreement::) && suite) ;;
        *) sanitize "$step" ;;
    esac 2>&1 | tee "$results/$step.log"
    case ${PIPESTATUS[0]} in
        0) verdict=ok ;;
        77) verdict="not run" ;;
        124) verdict="FAILED: stopped after $limit s" failed=1 ;;
        *) verdict=FAILED failed=1 ;;
    esac
    # The figures are written beside the archive, where they outlast a run that is killed.
    [[ ! -f $out/$step.json ]] || mv "$out/$step.json" "$results"
    printf '%-10s %4d s  %s\n' "$step" $((SECONDS - start)) "$verdict" >>"$results/summary.txt"
    # After every step, so that a run which is cut short keeps what it has.
    tar -czf "$scratch/archive" -C "$scratch" results && mv "$scratch/archive" "$out/results.tar.gz" || failed=1
done
echo
cat "$results/summary.txt"
echo "The results are in $out/results.tar.gz"
exit $failed
