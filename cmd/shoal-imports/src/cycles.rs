//! Cycles among sibling modules.
//!
//! Each module has a graph. Its nodes are the module's children, each with all below it, and the module's own items.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::module::{Import, lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node<'a> {
    OwnItems,
    Child(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Edge<'a> {
    from: Node<'a>,
    to: Node<'a>,
}

type Graph<'a> = BTreeMap<Edge<'a>, Vec<&'a Import>>;

/// One text for each cycle. Where several share an edge, only the shortest is given.
pub fn find(imports: &[Import]) -> Vec<String> {
    let mut problems = Vec::new();
    for (parent, graph) in graphs(imports) {
        let mut cycles: Vec<_> = graph.keys().filter_map(|edge| shortest_cycle(&graph, *edge)).collect();
        cycles.sort_by_key(Vec::len);

        let mut told = BTreeSet::new();
        for cycle in cycles {
            if cycle.iter().all(|edge| !told.contains(edge)) {
                problems.push(describe(parent, &graph, &cycle));
                told.extend(cycle);
            }
        }
    }
    problems
}

/// An import is an edge in the graph of the lowest module that holds both its ends.
fn graphs(imports: &[Import]) -> BTreeMap<&[String], Graph<'_>> {
    let mut graphs = BTreeMap::<_, Graph<'_>>::new();
    for import in imports {
        let depth = import.from.iter().zip(&import.to).take_while(|(from, to)| from == to).count();
        let edge = Edge { from: node(&import.from, depth), to: node(&import.to, depth) };
        graphs.entry(&import.from[..depth]).or_default().entry(edge).or_default().push(import);
    }
    graphs
}

fn node(module: &[String], depth: usize) -> Node<'_> {
    module.get(depth).map_or(Node::OwnItems, |child| Node::Child(child))
}

/// The shortest cycle that begins with `first`, by a breadth-first search.
fn shortest_cycle<'a>(graph: &Graph<'a>, first: Edge<'a>) -> Option<Vec<Edge<'a>>> {
    let mut reached = BTreeSet::from([first.to]);
    let mut routes = VecDeque::from([vec![first]]);
    while let Some(route) = routes.pop_front() {
        let end = route.last()?.to;
        if end == first.from {
            return Some(route);
        }
        for edge in graph.keys().filter(|edge| edge.from == end) {
            if reached.insert(edge.to) {
                routes.push_back([route.as_slice(), &[*edge]].concat());
            }
        }
    }
    None
}

fn describe(parent: &[String], graph: &Graph<'_>, cycle: &[Edge<'_>]) -> String {
    let name = |node| match node {
        Node::OwnItems if parent.is_empty() => "crate".to_owned(),
        Node::OwnItems => parent.join("::"),
        Node::Child(child) => [parent, &[child.to_owned()]].concat().join("::"),
    };
    let round: Vec<_> = cycle.iter().chain(cycle.first()).map(|edge| name(edge.from)).collect();

    let mut text = format!("cycle: {}", round.join(" -> "));
    for edge in cycle {
        text += &format!("\n  {} imports {}:{}", name(edge.from), name(edge.to), lines(&graph[edge]));
    }
    text
}
