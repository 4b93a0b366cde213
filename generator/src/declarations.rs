//! Reading the ops' declarations: the entries of the elementwise table, and the methods in `core/src/ops`
//! whose text ends by naming their types.

use crate::Result;
use crate::parameters::{KINDS, Kind, OUTCOMES, Outcome, TYPE_SETS};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::fs::{read_dir, read_to_string};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, FnArg, Ident, ImplItem, ImplItemFn, Item, Token};

const TABLE: &str = "core/src/elementwise/table.rs";
const METHODS: &str = "core/src/ops";
/// What an op's last sentence starts with.
const TYPES: &str = "Types: ";

pub struct Op {
    /// The file that declares it.
    pub path: String,
    /// As Rust writes it, which may be with `r#`.
    pub method: String,
    /// Paragraphs with a blank line between them.
    pub text: String,
    pub parameters: Vec<Parameter>,
    pub outcome: &'static Outcome,
}

pub struct Parameter {
    pub name: String,
    pub kind: &'static Kind,
}

impl Parameter {
    fn new(name: &str, declared: &str) -> Result<Self> {
        let kind = KINDS.iter().find(|kind| kind.declared == declared);
        let kind = kind.ok_or(format!("generator/src/parameters.rs has no entry for `{declared}`"))?;
        Ok(Self { name: name.into(), kind })
    }

    /// One of its kind's texts, with its name in it.
    pub fn text(&self, pick: fn(&Kind) -> &str) -> String {
        pick(self.kind).replace('$', &self.name)
    }
}

/// How an op gets its destination and its first input, which decides whose method it is.
#[derive(PartialEq)]
pub enum Receiver {
    /// `dst`, then a tensor or a scalar: a method of that input, and of the destination's `Assign`.
    Input,
    /// The same, with the result's type as the last parameter.
    InputAndType,
    /// It changes `dst` in place, and is its method.
    Destination,
    /// It has no first input. Its methods, of the context, are not generated.
    Context,
}

impl Op {
    pub fn name(&self) -> &str {
        self.method.trim_start_matches("r#")
    }

    /// The types that it takes, in words.
    pub fn types(&self) -> &str {
        self.text.rsplit(TYPES).next().unwrap_or_default()
    }

    pub fn receiver(&self) -> Receiver {
        match self.parameters.iter().map(|parameter| parameter.kind.declared).collect::<Vec<_>>()[..] {
            ["Destination", "TensorId" | "Arg", .., "DType"] => Receiver::InputAndType,
            ["Destination", "TensorId" | "Arg", ..] => Receiver::Input,
            ["TensorId", ..] => Receiver::Destination,
            _ => Receiver::Context,
        }
    }
}

pub fn read_all() -> Result<Vec<Op>> {
    let mut paths = vec![TABLE.to_owned()];
    for entry in read_dir(METHODS)? {
        paths.push(entry?.path().to_string_lossy().into_owned());
    }
    paths.sort();
    let mut ops = Vec::new();
    for path in paths {
        ops.extend(read_file(&path).map_err(|error| format!("{path}: {error}"))?);
    }
    Ok(ops)
}

fn read_file(path: &str) -> Result<Vec<Op>> {
    let mut ops = Vec::new();
    for item in syn::parse_file(&read_to_string(path)?)?.items {
        match item {
            Item::Macro(item) if item.ident.as_ref().is_some_and(|name| name == "elementwise_ops") => {
                for entry in read_entries.parse2(last_group(last_group(item.mac.tokens)))? {
                    ops.push(from_entry(path, entry)?);
                }
            }
            Item::Impl(block) => {
                for item in &block.items {
                    if let ImplItem::Fn(method) = item
                        && doc_text(&method.attrs).contains(TYPES)
                    {
                        ops.push(from_method(path, method)?);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(ops)
}

fn from_method(path: &str, method: &ImplItemFn) -> Result<Op> {
    let mut parameters = Vec::new();
    for input in &method.sig.inputs {
        if let FnArg::Typed(input) = input {
            parameters.push(Parameter::new(&compact(&input.pat), &compact(&input.ty))?);
        }
    }
    let outcome = outcome(compact(&method.sig.output).trim_start_matches("->Result<").trim_end_matches('>'))?;
    let (path, text) = (path.into(), doc_text(&method.attrs));
    Ok(Op { path, method: method.sig.ident.to_string(), text, parameters, outcome })
}

/// `name = STEP(parameters) of TYPES -> Outcome { forms }`, where the outcome is optional.
struct Entry {
    attributes: Vec<Attribute>,
    name: Ident,
    parameters: Vec<Ident>,
    types: Ident,
    outcome: Option<Ident>,
}

fn read_entries(input: ParseStream<'_>) -> syn::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while !input.is_empty() {
        let (attributes, name) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let (_, _step): (Token![=], Ident) = (input.parse()?, input.parse()?);
        let list;
        syn::parenthesized!(list in input);
        let parameters = list.parse_terminated(<Ident as syn::parse::Parse>::parse, Token![,])?;
        let (_of, types): (Ident, Ident) = (input.parse()?, input.parse()?);
        let outcome = input.parse::<Option<Token![->]>>()?.map(|_| input.parse()).transpose()?;
        let _forms: TokenTree = input.parse()?;
        entries.push(Entry {
            attributes,
            name,
            parameters: parameters.into_iter().collect(),
            types,
            outcome,
        });
    }
    Ok(entries)
}

fn from_entry(path: &str, entry: Entry) -> Result<Op> {
    let declared = if entry.parameters.len() == 1 { "TensorId" } else { "Arg" };
    let mut parameters = vec![Parameter::new("dst", "Destination")?];
    for name in &entry.parameters {
        parameters.push(Parameter::new(&name.to_string(), declared)?);
    }
    let set = TYPE_SETS.iter().find(|(name, _)| entry.types == name);
    let (_, types) = set.ok_or(format!("generator/src/parameters.rs has no words for `{}`", entry.types))?;
    let text = format!("{} {TYPES}{types}.", doc_text(&entry.attributes));
    let outcome = outcome(&entry.outcome.map_or("TensorId".into(), |name| name.to_string()))?;
    Ok(Op { path: path.into(), method: entry.name.to_string(), text, parameters, outcome })
}

fn outcome(declared: &str) -> Result<&'static Outcome> {
    let found = OUTCOMES.iter().find(|outcome| outcome.declared == declared);
    Ok(found.ok_or(format!("generator/src/parameters.rs has no entry for the result `{declared}`"))?)
}

/// What is inside the last brackets of any kind.
fn last_group(tokens: TokenStream) -> TokenStream {
    let inside = |tree| if let TokenTree::Group(group) = tree { Some(group.stream()) } else { None };
    tokens.into_iter().filter_map(inside).last().unwrap_or_default()
}

/// Code without its spaces.
fn compact(code: &impl ToTokens) -> String {
    code.to_token_stream().to_string().replace(' ', "")
}

/// A doc comment, with each paragraph on one line.
fn doc_text(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| {
        let value = attribute.meta.require_name_value().ok().filter(|pair| pair.path.is_ident("doc"))?;
        Some(syn::parse2::<syn::LitStr>(value.value.to_token_stream()).ok()?.value().trim().to_owned())
    };
    let lines: Vec<_> = attributes.iter().filter_map(line).collect();
    lines.split(String::is_empty).map(|paragraph| paragraph.join(" ")).collect::<Vec<_>>().join("\n\n")
}
