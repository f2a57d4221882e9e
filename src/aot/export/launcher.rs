//! Prints the C functions of one exported kernel: its launcher, and the function that returns the lengths of its outputs.

use std::collections::BTreeSet;
use std::fmt::Write;

use pitchstone_codegen::ir::{self, BufferId, Contents, Kernel, Op, Param, Role, Space};
use pitchstone_codegen::{HostPrinter, Linkage, Program, cuda_source};
use pitchstone_dsl::element::declared::Operand;

use super::names::literal;
use super::operands::{self, Described, Parameter, define_scalar};
use super::types::{Types, scalar};
use super::{message, plan};

#[derive(Clone)]
pub struct Launcher {
    /// The names of the C functions.
    pub functions: Vec<String>,
    /// The declarations of those functions, for the header.
    pub declarations: String,
    /// The device's code, in a namespace of its own.
    pub kernel: String,
    /// The host's code: the plan, and the definitions of the C functions.
    pub definitions: String,
    /// Whether the plan computes with 16-bit floats, and so needs CUDA's headers for them.
    pub plans_halves: bool,
}

struct Printer<'a> {
    symbol: &'a str,
    /// The namespace of the export's support code.
    support: String,
    /// The namespace of the kernel.
    of_kernel: String,
    /// The namespace of the plan. It is not the kernel's, since both have helper functions of the same names.
    of_plan: String,
    kernel: &'a Kernel,
    operands: Vec<Described>,
    /// How many of the operands are arguments. The rest are outputs.
    arguments: usize,
}

impl Launcher {
    pub fn new(
        export: &str,
        symbol: &str,
        Program { kernel, plan, .. }: &Program,
        operands: [Vec<Operand>; 2],
        types: &mut Types,
    ) -> Result<Launcher, String> {
        if kernel.buffers.iter().any(|buffer| buffer.space == Space::Global(Role::Log)) {
            return Err("it prints, and only a Rust host can format that; take out its `println!`".to_owned());
        }
        let (support, arguments) = (format!("pitchstone_{export}"), operands[0].len());
        let [of_kernel, of_plan] = ["of", "plan_of"].map(|stem| format!("{support}::{stem}_{symbol}"));
        let operands = operands::describe(kernel, operands, types)?;
        let printer = Printer { symbol, support, of_kernel, of_plan, kernel, operands, arguments };

        let mut host = HostPrinter::default();
        let statements = plan::statements(plan, &mut host);
        let mut launcher = Launcher {
            functions: Vec::new(),
            declarations: String::new(),
            // Without C's linkage, kernels of one name in several exports stay apart.
            kernel: in_namespace(&printer.of_kernel, &cuda_source(kernel, Linkage::Cpp).0),
            definitions: in_namespace(&printer.of_plan, &printer.plan(&statements, &host)),
            plans_halves: host.needs_half_headers(),
        };
        printer.launch(&mut launcher);
        if printer.operands.len() > arguments {
            printer.lengths(&mut launcher);
        }
        Ok(launcher)
    }
}

/// Returns a parameter that has the same name in the header and in the definition.
fn fixed(declaration: &str) -> Parameter {
    Parameter { declared: declaration.into(), defined: declaration.into(), name: String::new() }
}

fn in_namespace(namespace: &str, code: &str) -> String {
    format!("\nnamespace {namespace} {{\n\n{code}\n}}  // namespace {namespace}\n")
}

impl Printer<'_> {
    /// Returns the parameters that the plan reads: the arguments' scalars and lengths.
    fn values(&self) -> impl Iterator<Item = &Parameter> {
        self.operands[..self.arguments].iter().flat_map(|operand| &operand.values)
    }

    /// Returns the position of a buffer among the plan's lengths.
    fn planned(&self, buffer: BufferId) -> usize {
        self.kernel
            .lens
            .iter()
            .position(|(id, _)| *id == buffer)
            .expect("the plan has each length but an argument's")
    }

    /// Returns each output, with its position among the plan's lengths.
    fn outputs(&self) -> impl Iterator<Item = (&Described, usize)> {
        self.kernel.lens.iter().enumerate().filter_map(|(place, (id, _))| {
            match self.kernel.buffer(*id).space {
                Space::Global(Role::Output { index, .. }) => {
                    Some((&self.operands[self.arguments + index], place))
                }
                _ => None,
            }
        })
    }

    /// Returns the C++ function `plan`, whose `statements` `host` has printed.
    fn plan(&self, statements: &str, host: &HostPrinter) -> String {
        let fixed = ["Call& call", "uint64_t& blocks", "uint64_t* lens", "uint64_t* planned"].into_iter();
        let all = fixed.chain(self.values().map(|value| &*value.defined));
        let parameters: String = all.map(|it| format!("\n    [[maybe_unused]] {it},")).collect();
        let scalars =
            host.params().filter_map(|position| define_scalar(self.kernel, position, &self.operands));
        let scalars: String = scalars.map(|line| format!("    const {line}\n")).collect();
        format!(
            "{}static bool plan({}) {{\n{scalars}{statements}    return true;\n}}\n",
            host.helper_definitions(),
            parameters.trim_end_matches(',')
        )
    }

    /// Adds a C function that runs the plan and then `body`. `about` is its comment in the header.
    fn function(
        &self,
        to: &mut Launcher,
        name: String,
        about: &str,
        stream: &str,
        parameters: &[Parameter],
        body: &str,
    ) {
        let list = |part: fn(&Parameter) -> &str| -> String {
            parameters.iter().map(|parameter| format!("\n    {},", part(parameter))).collect()
        };
        let head = |list: String| format!("pitchstone_status {name}({list}\n    pitchstone_error* error)");
        let _ = writeln!(to.declarations, "\n// {about}\n{};", head(list(|it| &it.declared)));
        let (values, room): (String, _) =
            (self.values().map(|it| format!(", {}", it.name)).collect(), self.kernel.lens.len());
        let _ = write!(
            to.definitions,
            "\nextern \"C\" {} {{\n    using namespace {};\n    Call call({}, {stream}, error);\n    \
             uint64_t blocks = 0, lens[{}], planned[{}];\n    if (!{}::plan(call, blocks, lens, planned{values})) return call.status;\n\
             {body}    return call.status;\n}}\n",
            head(list(|it| &it.defined)),
            self.support,
            literal(self.symbol),
            room.max(1),
            self.kernel.params.len().max(1),
            self.of_plan,
        );
        to.functions.push(name);
    }

    /// Adds the C function that reports how long each output must be.
    fn lengths(&self, to: &mut Launcher) {
        let pointer = |len: &Parameter| Parameter {
            declared: len.declared.replacen(' ', "* ", 1),
            defined: len.defined.replacen(' ', "* ", 1),
            ..len.clone()
        };
        let outputs = self.operands[self.arguments..].iter().flat_map(|output| &output.values).map(pointer);
        let parameters: Vec<Parameter> = self.values().cloned().chain(outputs).collect();
        let set = |(output, place): (&Described, usize)| {
            format!("    if ({0}) *{0} = lens[{place}];\n", output.len())
        };
        let about = format!(
            "Gives the length that {} needs of each output. It calls nothing of CUDA's.",
            self.symbol
        );
        let body: String = self.outputs().map(set).collect();
        self.function(to, format!("{}_lengths", self.symbol), &about, "nullptr", &parameters, &body);
    }

    /// Adds the C function that checks the operands and launches the kernel.
    fn launch(&self, to: &mut Launcher) {
        let (kernel, mut body) = (self.kernel, String::new());
        for (output, place) in self.outputs() {
            let _ = writeln!(
                body,
                "    call.length({}, {}, lens[{place}]);",
                literal(&output.name),
                output.len()
            );
        }
        let vectors: String =
            self.operands.iter().filter_map(Described::vector).map(|it| format!("\n        {it},")).collect();
        let _ = writeln!(body, "    if (call.vectors({{{vectors}\n    }}) && blocks > 0) {{");
        for line in (0..kernel.params.len()).flat_map(|position| self.define(position)) {
            let _ = writeln!(body, "        {line}");
        }
        let addresses: String = (0..kernel.params.len()).map(|position| format!("&p{position}, ")).collect();
        let (own, Kernel { name, threads, shared_bytes, .. }) = (&self.of_kernel, kernel);
        let _ = writeln!(body, "        void* arguments[] = {{{addresses}nullptr}};");
        let (function, shape) = match kernel.has_buffers_sized_at_launch() {
            true => ("launchSized", format!("blocks, {threads}")),
            false => ("launch", format!("blocks, {threads}, {shared_bytes}")),
        };
        let _ = writeln!(body, "        call.{function}((const void*){own}::{name}, {shape}, arguments);");
        let record = kernel.params.iter().position(|param| *param == Param::Fault);
        body.extend(record.map(|position| self.report(position)));
        body += "    }\n";

        let about = match record {
            Some(_) => "Runs the kernel on device memory. It can panic, so this waits for the stream.",
            None => "Queues the kernel on device memory, and returns at once.",
        };
        let all = self.operands.iter().flat_map(|operand| operand.pointer.iter().chain(&operand.values));
        let parameters: Vec<Parameter> = all.cloned().chain([fixed("struct CUstream_st* stream")]).collect();
        self.function(to, self.symbol.to_owned(), about, "stream", &parameters, &body);
    }

    /// Returns the lines that define the kernel's parameter at `position`, as the variable `p{position}`.
    fn define(&self, position: usize) -> Vec<String> {
        let pointer = |to: &str| format!("const void* p{position} = {to};");
        let scratch = |len: &str, size: &str, fill: &[String]| {
            let lent = format!("Scratch s{position}(call, {len}, {size});");
            [&[lent], fill, &[pointer(&format!("s{position}.first"))]].concat()
        };
        let fill = |byte: u8| vec![format!("s{position}.fill({byte});")];
        let id = match self.kernel.params[position] {
            Param::Pointer(id) => id,
            Param::Planned(temp) => {
                return vec![format!("{0} p{position} = ({0})planned[{position}];", scalar(temp.ty))];
            }
            Param::Fault => return scratch("1", "sizeof(Fault)", &fill(0)),
            _ => return Vec::from_iter(define_scalar(self.kernel, position, &self.operands)),
        };
        let buffer = self.kernel.buffer(id);
        match buffer.space {
            Space::Global(Role::Input(arg) | Role::Mutable(arg)) => vec![pointer(&format!("x{arg}"))],
            Space::Global(Role::Output { index, .. }) => {
                vec![pointer(&format!("x{}", self.arguments + index))]
            }
            Space::Global(Role::Scratch(ref contents)) => {
                let fill = match contents {
                    Contents::Any => vec![],
                    Contents::SelfResetting => fill(0),
                    Contents::Filled(bytes) if bytes.iter().all(|byte| *byte == bytes[0]) => {
                        bytes.first().copied().map_or_else(Vec::new, fill)
                    }
                    Contents::Filled(bytes) => {
                        let listed: String = bytes.iter().map(|byte| format!("{byte}, ")).collect();
                        vec![
                            format!("static const unsigned char e{position}[] = {{{listed}}};"),
                            format!("s{position}.fill(e{position}, sizeof e{position});"),
                        ]
                    }
                };
                scratch(&format!("lens[{}]", self.planned(id)), &buffer.layout.size.to_string(), &fill)
            }
            _ => unreachable!("a kernel that does not print takes no other pointer"),
        }
    }

    /// Returns the lines that read the fault record and report a panic. The record is the parameter at `position`.
    fn report(&self, position: usize) -> String {
        let mut sites = BTreeSet::new();
        ir::walk(&self.kernel.all_versions(), &mut |stmt| {
            if let Op::Check { site, .. } = stmt.op {
                sites.insert(site.0 as usize);
            }
        });
        let mut text = format!("        const Fault fault = call.fault(p{position});\n");
        for site in sites {
            let pieces = message::list(&self.kernel.sites[site], ["fault.details[0]", "fault.details[1]"]);
            let _ = writeln!(
                text,
                "        if (fault.site == {})\n            call.fail(PITCHSTONE_PANIC, {pieces});",
                site + 1
            );
        }
        text + "        if (fault.site != 0) call.fail(PITCHSTONE_PANIC, {\"a place that its record does not tell\"});\n"
    }
}
