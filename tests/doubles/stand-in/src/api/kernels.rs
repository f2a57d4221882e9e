//! Entry points for modules, functions and kernel launches.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;

use pitchstone_simulator::device::*;
use pitchstone_simulator::{self as simulator, Grid};

use crate::allocation::{MemoryKind, Origin};
use crate::driver::{Driver, Handle};
use crate::entry::{In, Out, exports};
use crate::image;
use crate::status::{self, Result, fail, require, violation};
use crate::work::{Kernel, Step, Work};

/// The register count assumed for a kernel that came as PTX alone, since the stand-in has no `ptxas`.
const ASSUMED_REGISTERS: u32 = 32;

pub struct Module {
    code: simulator::Module,
    registers: BTreeMap<String, u32>,
    functions: BTreeMap<String, Handle>,
    lifetime: Handle,
}

#[derive(Clone)]
pub struct Function {
    code: simulator::Function,
    registers: u32,
    max_dynamic_shared: u32,
    /// The lifetime of the function's module.
    lifetime: Handle,
}

impl Function {
    fn blocks_per_multiprocessor(&self, threads: u32, dynamic_shared: u32) -> u32 {
        blocks_per_multiprocessor(
            threads,
            self.registers,
            self.code.static_shared_bytes().saturating_add(dynamic_shared),
        )
    }

    fn max_threads(&self) -> u32 {
        let fits = |threads: &u32| self.blocks_per_multiprocessor(*threads, 0) > 0;
        (1..=self.code.max_threads()).rev().find(fits).unwrap_or(0)
    }

    /// Collects a launch's parameter bytes from `kernelParams` or `extra`. As in a real driver, the number
    /// and sizes of the parameters come from the image, not from the caller.
    fn gather(&self, pointers: In<In<u8>>, extra: In<In<u8>>) -> Result<Vec<u8>> {
        const BUFFER_POINTER: usize = 1;
        const BUFFER_SIZE: usize = 2;
        let mut bytes = vec![0; self.code.param_bytes() as usize];
        if extra.is_null() {
            for (index, param) in self.code.params().iter().enumerate() {
                let value = pointers.at(index)?.to_vec(param.size as usize)?;
                bytes[param.offset as usize..][..value.len()].copy_from_slice(&value);
            }
            return Ok(bytes);
        }
        require!(pointers.is_null(), INVALID_VALUE, "parameters are given in both ways");
        let find = |key: usize| {
            for index in (0..).step_by(2) {
                match extra.at(index)?.address() {
                    0 => break,
                    found if found == key => return extra.at(index + 1),
                    _ => {}
                }
            }
            violation!(INVALID_VALUE, "`extra` lacks the buffer or its size")
        };
        let given = find(BUFFER_SIZE)?.cast::<usize>().get()?;
        require!(
            given >= bytes.len(),
            INVALID_VALUE,
            "{given} bytes of parameters are given for {}",
            bytes.len()
        );
        find(BUFFER_POINTER)?.to_vec(bytes.len())
    }
}

fn load(driver: &mut Driver, out: Out<Handle>, bytes: &[u8]) -> Result {
    let image::Image { ptx, registers } = image::read(bytes, driver.pose)?;
    let code = match simulator::Module::from_ptx(&ptx) {
        Ok(code) => code,
        Err(error) => violation!(INVALID_PTX, "{error}"),
    };
    let module =
        Module { code, registers, functions: BTreeMap::new(), lifetime: driver.new_lifetime("module") };
    out.set(driver.modules.add(Some(driver.current()?), module))
}

fn check_shape(function: &Function, grid: Grid) -> Result {
    let Grid { blocks, threads, dynamic_shared_bytes: shared } = grid;
    let within = |dim: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&dim[axis]));
    require!(
        within(blocks, MAX_GRID_DIM),
        INVALID_VALUE,
        "a grid of {blocks:?} blocks is empty or too large"
    );
    require!(
        within(threads, MAX_BLOCK_DIM),
        INVALID_VALUE,
        "a block of {threads:?} threads is empty or too large"
    );
    let (threads, most) = (threads.iter().product::<u32>(), function.code.max_threads());
    require!(threads <= most, INVALID_VALUE, "a block has {threads} threads, and the kernel allows {most}");
    let most = function.max_dynamic_shared;
    require!(
        shared <= most,
        INVALID_VALUE,
        "{shared} bytes of dynamic shared memory need an opt-in above {most}"
    );
    let fits = function.blocks_per_multiprocessor(threads, shared) > 0;
    require!(
        fits,
        LAUNCH_OUT_OF_RESOURCES,
        "{threads} threads of {} registers do not fit",
        function.registers
    );
    Ok(())
}

exports!(
    fn cuModuleLoadData(driver: Context, out: Out<Handle>, image: In<u8>) {
        load(driver, out, &image::fetch(image)?)
    }

    // The options configure a JIT compiler, which the stand-in does not have.
    fn cuModuleLoadDataEx(
        driver: Context,
        out: Out<Handle>,
        image: In<u8>,
        _count: u32,
        _options: usize,
        _values: usize,
    ) {
        load(driver, out, &image::fetch(image)?)
    }

    fn cuModuleLoad(driver: Context, out: Out<Handle>, path: In<c_char>) {
        load(driver, out, &std::fs::read(path.text()?).or_else(|_| fail(status::FILE_NOT_FOUND))?)
    }

    fn cuModuleUnload(driver: Context, module: Handle) {
        let own = driver.modules.owner(module)? == Some(driver.current()?);
        require!(own, INVALID_CONTEXT, "the module belongs to another context than the current one");
        let lifetime = driver.modules.get(module)?.lifetime;
        driver.end_lifetime(lifetime, None)?;
        let variables = driver.allocations.extract_if(.., |_, it| it.origin == Origin::Module(module));
        let variables: Vec<_> = variables.map(|(_, variable)| variable.lifetime).collect();
        variables.into_iter().try_for_each(|lifetime| driver.end_lifetime(lifetime, None))?;
        let functions = driver.modules.remove(module)?.functions;
        functions.into_values().try_for_each(|function| driver.functions.remove(function).map(drop))
    }

    fn cuModuleGetFunction(driver: Context, out: Out<Handle>, module: Handle, name: In<c_char>) {
        let (name, owner, module) =
            (name.text()?, driver.modules.owner(module)?, driver.modules.get(module)?);
        let code = match module.code.function(&name) {
            Ok(code) => code,
            Err(simulator::Error::NotFound(_)) => return fail(status::NOT_FOUND),
            Err(error) => violation!(INVALID_PTX, "{error}"),
        };
        let function = Function {
            registers: module.registers.get(&name).copied().unwrap_or(ASSUMED_REGISTERS),
            max_dynamic_shared: SHARED_BYTES_PER_BLOCK.saturating_sub(code.static_shared_bytes()),
            lifetime: module.lifetime,
            code,
        };
        out.set(*module.functions.entry(name).or_insert_with(|| driver.functions.add(owner, function)))
    }

    fn cuModuleGetGlobal_v2(
        driver: Context,
        address: Out<u64>,
        bytes: Out<u64>,
        module: Handle,
        name: In<c_char>,
    ) {
        let code = driver.modules.get(module)?.code.clone();
        let variable = code.variable(&driver.memory, &name.text()?).or_else(|_| fail(status::NOT_FOUND))?;
        if driver.containing(variable.address).is_none() {
            driver.adopt(
                variable.address,
                variable.bytes,
                MemoryKind::Device(driver.current()?),
                Origin::Module(module),
            )?;
        }
        address.set_if_wanted(variable.address)?;
        bytes.set_if_wanted(variable.bytes)
    }

    fn cuFuncGetAttribute(driver: Context, out: Out<u32>, attribute: u32, function: Handle) {
        let function = driver.functions.get(function)?;
        out.set(match attribute {
            0 => function.max_threads(),
            1 => function.code.static_shared_bytes(),
            3 => function.code.local_bytes(),
            4 => function.registers,
            5 | 6 => COMPUTE_CAPABILITY.0 * 10 + COMPUTE_CAPABILITY.1,
            8 => function.max_dynamic_shared,
            _ => violation!(NOT_SUPPORTED, "the stand-in has no value for function attribute {attribute}"),
        })
    }

    fn cuFuncSetAttribute(driver: Context, function: Handle, attribute: u32, value: u32) {
        let function = driver.functions.get(function)?;
        match attribute {
            8 => {
                let total = value.saturating_add(function.code.static_shared_bytes());
                require!(
                    total <= SHARED_BYTES_PER_BLOCK_OPT_IN,
                    INVALID_VALUE,
                    "no block has {total} bytes of shared memory"
                );
                function.max_dynamic_shared = value;
            }
            // The preferred carve-out is a hint.
            9 => {}
            _ => violation!(INVALID_VALUE, "function attribute {attribute} cannot be set"),
        }
        Ok(())
    }

    fn cuFuncGetParamInfo(
        driver: Context,
        function: Handle,
        index: usize,
        offset: Out<usize>,
        size: Out<usize>,
    ) {
        // This failure is how a caller learns the number of parameters.
        let Some(param) = driver.functions.get(function)?.code.params().get(index) else {
            return fail(status::INVALID_VALUE);
        };
        offset.set(param.offset as usize)?;
        size.set_if_wanted(param.size as usize)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        driver: Context,
        out: Out<u32>,
        function: Handle,
        threads: u32,
        shared: u64,
    ) {
        require!(
            (1..=MAX_THREADS_PER_BLOCK).contains(&threads),
            INVALID_VALUE,
            "no block has {threads} threads"
        );
        out.set(
            driver
                .functions
                .get(function)?
                .blocks_per_multiprocessor(threads, shared.try_into().unwrap_or(u32::MAX)),
        )
    }

    fn cuLaunchKernel(
        driver: Work,
        handle: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        dynamic_shared_bytes: u32,
        stream: Handle,
        pointers: In<In<u8>>,
        extra: In<In<u8>>,
    ) {
        let (stream, device) = (driver.stream(stream)?, driver.current()?);
        let together =
            driver.streams[&stream].device == device && driver.functions.owner(handle)? == Some(device);
        require!(together, INVALID_HANDLE, "the function or the stream is not of the current context");
        let function = driver.functions.get(handle)?.clone();
        let grid = Grid {
            blocks: [grid_x, grid_y, grid_z],
            threads: [block_x, block_y, block_z],
            dynamic_shared_bytes,
        };
        check_shape(&function, grid)?;
        let params = function.gather(pointers, extra)?;

        // Any aligned word that points into known memory counts as a use of it.
        let mut uses = vec![function.lifetime];
        for word in params.as_chunks().0.iter().copied().map(u64::from_le_bytes) {
            if driver.containing(word).is_some() {
                uses.push(driver.check_access(stream, word, 1)?);
            }
        }
        driver.submit(
            stream,
            Step { work: Work::Kernel(Arc::new(Kernel { function: function.code, grid, params })), uses },
        )
    }
);
