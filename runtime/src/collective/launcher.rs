//! Reads a process's rank, and where to find rank 0, from the environment variables of torchrun, mpirun and
//! srun.

use pitchstone_codegen::toolchain::Environment;

use crate::device::collective::hash;
use crate::error::refuse;
use crate::{Cuda, Result, settings};

/// The names of the environment variables that one launcher sets.
struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// A variable that is set, along with `rank` and `size`, only if this launcher started the process.
    marker: &'static str,
    local_rank: &'static str,
    /// The number of ranks on this host.
    local_size: Option<&'static str>,
    /// Rank 0's host, or a Slurm host list that starts with it.
    hosts: Option<&'static str>,
    /// The variables whose values together identify the job.
    key: &'static [&'static str],
}

/// The launchers, in the order in which they are tried. srun is last, because the others can run inside its
/// jobs.
const LAUNCHERS: [Launcher; 4] = [
    // torchrun
    Launcher {
        rank: "RANK",
        size: "WORLD_SIZE",
        marker: "RANK",
        local_rank: "LOCAL_RANK",
        local_size: Some("LOCAL_WORLD_SIZE"),
        hosts: Some("MASTER_ADDR"),
        key: &["TORCHELASTIC_RUN_ID"],
    },
    // Open MPI, which draws a random key for each job
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        marker: "OMPI_COMM_WORLD_RANK",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        local_size: Some("OMPI_COMM_WORLD_LOCAL_SIZE"),
        hosts: None,
        key: &["OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE"],
    },
    // MPICH. srun may set `PMI_RANK` and `PMI_SIZE` too.
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        marker: "MPI_LOCALRANKID",
        local_rank: "MPI_LOCALRANKID",
        local_size: Some("MPI_LOCALNRANKS"),
        hosts: None,
        key: &[],
    },
    // srun. A batch script also has `SLURM_PROCID` and `SLURM_NTASKS`, but is not part of a job step.
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_NTASKS",
        marker: "SLURM_STEP_NODELIST",
        local_rank: "SLURM_LOCALID",
        local_size: None,
        hosts: Some("SLURM_STEP_NODELIST"),
        key: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

/// Variables which suggest that the process is one of several. If one is set and no launcher matches, running
/// as the only rank would be wrong, so that is an error.
const RANK_VARIABLES: [&str; 5] = ["RANK", "WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"];

/// This process's place in a job.
#[derive(Debug, Default, PartialEq)]
pub struct Job {
    pub rank: usize,
    pub size: usize,
    local_rank: Option<usize>,
    /// The host at which the other ranks can reach rank 0.
    host: Option<String>,
    /// The launcher's identifier of the job, which is the default token.
    pub key: Option<String>,
}

impl Job {
    pub fn given(rank: usize, size: usize) -> Job {
        Job { rank, size, ..Job::default() }
    }

    /// Reads the job from the first launcher whose variables are set. With no launcher, the process is the
    /// only rank.
    pub fn find(environment: &Environment) -> Result<Job> {
        let text = |name: &str| environment.var(name).map(|value| value.to_string_lossy().trim().to_owned());
        let number =
            |name| settings::parsed(environment, name, "a whole number", |text| text.parse::<usize>().ok());
        for launcher in LAUNCHERS.iter().filter(|launcher| text(launcher.marker).is_some()) {
            let (Some(rank), Some(size)) = (number(launcher.rank)?, number(launcher.size)?) else { continue };
            let hosts = launcher.hosts.and_then(text);
            let is_one_host = match launcher.local_size {
                Some(name) => number(name)? == Some(size),
                None => hosts.as_deref().is_some_and(|list| first_host(list) == list),
            };
            let host = if is_one_host { Some("127.0.0.1".into()) } else { hosts.as_deref().map(first_host) };
            // "none" is torchrun's word for a job that was given no id.
            let key: Vec<_> =
                launcher.key.iter().filter_map(|name| text(name)).filter(|it| it != "none").collect();
            let key = (!key.is_empty()).then(|| key.join("."));
            return Ok(Job { rank, size, local_rank: number(launcher.local_rank)?, host, key });
        }
        if let Some(name) = RANK_VARIABLES.into_iter().find(|name| text(name).is_some()) {
            refuse!(
                InvalidInput,
                "{name} is set, but not all that torchrun, mpirun or srun would set; set both RANK and WORLD_SIZE, or \
                 choose the rank with `Communicator::builder`"
            );
        }
        Ok(Job::given(0, 1))
    }

    /// Returns the default rendezvous address, if the launcher names rank 0's host.
    ///
    /// The port is a hash of the token, so that jobs on one host seldom collide. It is below Linux's
    /// ephemeral ports, and below torchrun's default port.
    pub fn address(&self, token: &str) -> Option<(String, u16)> {
        let mixed = token.bytes().fold(0, |state, byte| hash([state, byte.into()]));
        Some((self.host.clone()?, 20_000 + (mixed % 9_000) as u16))
    }

    /// Opens the GPU whose ordinal is the local rank, unless the process sees only one GPU or
    /// `PITCHSTONE_DEVICE` chooses.
    pub fn open_device(&self, environment: &Environment) -> Result<Cuda> {
        let count = if settings::device(environment)?.is_some() { 1 } else { crate::devices()?.len() };
        match self.local_rank.unwrap_or(self.rank) {
            _ if count == 1 => Cuda::new(),
            local if local < count => Cuda::device(local as u32),
            local => refuse!(
                InvalidInput,
                "rank {} would take GPU {local}, but this host has {count}; start one rank for each GPU, or choose with \
                 PITCHSTONE_DEVICE",
                self.rank
            ),
        }
    }
}

/// Returns the first host of a Slurm host list: `n01` for `n[01-04,07],m3`.
fn first_host(list: &str) -> String {
    let (mut host, mut inside, mut skipping) = (String::new(), false, false);
    for c in list.chars() {
        match c {
            '[' | ']' => (inside, skipping) = (c == '[', false),
            ',' if !inside => break,
            ',' | '-' if inside => skipping = true,
            _ if !skipping => host.push(c),
            _ => {}
        }
    }
    host
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(variables: &str) -> Result<Job> {
        let set = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
        Job::find(&set.fold(Environment::isolated("/"), |all, (name, value)| all.with(name, value)))
    }

    fn job(rank: usize, size: usize, local_rank: usize, host: Option<&str>, key: Option<&str>) -> Job {
        Job { rank, size, local_rank: Some(local_rank), host: host.map(Into::into), key: key.map(Into::into) }
    }

    #[test]
    fn each_launcher_gives_the_rank_even_inside_a_job_of_slurms() -> Result<()> {
        let slurm = "SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_LOCALID=1 SLURM_JOB_ID=77 SLURM_STEP_ID=0";
        let step = format!("{slurm} SLURM_STEP_NODELIST=gpu-[08-09] PMI_RANK=5 PMI_SIZE=8");
        assert_eq!(find(&step)?, job(5, 8, 1, Some("gpu-08"), Some("77.0")));
        assert_eq!(find(&format!("{slurm} SLURM_STEP_NODELIST=gpu-08"))?.host.as_deref(), Some("127.0.0.1"));
        assert_eq!(find(slurm)?, Job::given(0, 1), "a batch script is one process");

        let torch = format!("{step} RANK=9 WORLD_SIZE=16 LOCAL_RANK=1 LOCAL_WORLD_SIZE=8 MASTER_ADDR=head");
        assert_eq!(
            find(&format!("{torch} TORCHELASTIC_RUN_ID=abc"))?,
            job(9, 16, 1, Some("head"), Some("abc"))
        );
        assert_eq!(find(&format!("{torch} TORCHELASTIC_RUN_ID=none"))?.key, None);

        let open_mpi =
            "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=2 PMIX_NAMESPACE=n";
        assert_eq!(
            find(&format!("{step} {open_mpi} OMPI_COMM_WORLD_LOCAL_SIZE=3"))?,
            job(2, 4, 2, None, Some("n"))
        );
        let mpich = "PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2";
        assert_eq!(find(mpich)?, job(1, 2, 1, Some("127.0.0.1"), None));
        Ok(())
    }

    #[test]
    fn half_a_launcher_is_not_taken_for_none() {
        for variables in ["RANK=1", "WORLD_SIZE=4", "PMI_RANK=1 PMI_SIZE=2", "RANK=one WORLD_SIZE=2"] {
            let error = find(variables).unwrap_err().to_string();
            assert!(error.starts_with(variables.split('=').next().unwrap()), "{error}");
        }
    }

    #[test]
    fn the_first_host_of_a_list() {
        let lists = [
            ("a", "a"),
            ("a-1,b", "a-1"),
            ("n[01-04,07],m3", "n01"),
            ("r[2,3]n[5-6]-ib", "r2n5-ib"),
            ("::1", "::1"),
        ];
        lists.into_iter().for_each(|(list, first)| assert_eq!(first_host(list), first));
    }
}
