//! The cases for [`Projections`].

use std::sync::Arc;

use loom_journal::Sequence;
use loom_store::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

on_every_store![a_mark_outlives_a_fold_that_did_not_see_it, every_index_gives_what_a_plain_search_gives];

async fn define(store: &dyn Store) -> ProjectionId {
    let definition =
        ProjectionDefinition { signature: "s".into(), flows: vec!["f".into()], events: vec!["NOTED".into()] };
    store.define_projections(0, [definition].into()).await.unwrap();
    store.projections().await.unwrap()[0].id
}

fn folded(projection: ProjectionId, revision: u64) -> Folded {
    Folded { projection, revision, rows: Vec::new(), finished: Vec::new(), fault: None }
}

async fn a_mark_outlives_a_fold_that_did_not_see_it(store: &dyn Store) {
    node_owning(store, "e").await;
    let id = define(store).await;
    let marked = async || store.marked_chains(id, ChainKey(0)).await.unwrap().unwrap();
    let finish = async |read: &MarkedChains| {
        let finished = read.chains.iter().map(|chain| (chain.key, chain.mark)).collect();
        store.save_folded(Folded { finished, ..folded(id, read.revision) }.into()).await.unwrap()
    };
    assert!(marked().await.chains.is_empty() && store.projections().await.unwrap()[0].is_scanning);
    store.scan_for_projection(id).await.unwrap();
    let first = marked().await;
    assert_eq!(first.chains[0].events, Some(vec![record(0)]));

    append(store, commit("e", 0, 2)).await.unwrap();
    assert!(finish(&first).await && !finish(&first).await);
    let second = marked().await;
    assert_eq!(second.chains[0].mark.sequence, Sequence(2));

    assert!(store.shred(&"e".into(), record(3)).await.unwrap());
    assert!(!finish(&second).await, "a fold that began before an erasure must not be stored");
    assert!(marked().await.chains.is_empty());
}

fn passes(value: &IndexValue, test: &FieldTest) -> bool {
    match test {
        FieldTest::OneOf(values) => values.contains(value),
        FieldTest::NoneOf(values) => !values.contains(value),
        FieldTest::Within(range) => range.contains(value),
    }
}

/// The rows are runs of one chain. There are enough of them that some tests match too many to sort.
async fn every_index_gives_what_a_plain_search_gives(store: &dyn Store) {
    const ROWS: u64 = 12_000;
    const SPREADS: [u64; 3] = [2, 40, 100_000];
    let mut random = StdRng::seed_from_u64(5);
    let id = define(store).await;
    node_owning(store, "e").await;
    let chain = store.marked_chains(id, ChainKey(0)).await.unwrap().unwrap().chains[0].key;
    let value = |random: &mut StdRng, field: usize| {
        let number =
            if field == 0 && random.random_bool(0.9) { 0 } else { random.random_range(0..SPREADS[field]) };
        IndexValue::new(&number.into(), None)
    };
    let mut folded = folded(id, 0);
    for run in 0..ROWS {
        let values = (0..3).map(|field| value(&mut random, field)).collect();
        let row = ProjectedRow { run, next: ChainPosition::default(), state: "{}".into(), values };
        let tenant = (run % 50 != 0).then(|| "t".into());
        folded.rows.push(RowUpdate { chain, tenant, flow: "f".into(), old_values: None, row });
    }
    let folded = Arc::new(folded);
    assert!(store.save_folded(folded.clone()).await.unwrap());

    for _ in 0..40 {
        let tenant = random.random_bool(0.3).then(|| "t".into());
        let mut filter =
            RowFilter { projection: id, tenant, flows: Vec::new(), chain: None, fields: Vec::new() };
        for field in 0..3 {
            let [one, other] = [(); 2].map(|()| value(&mut random, field));
            let test = match random.random_range(0..9) {
                0 if one != other => FieldTest::OneOf(vec![one, other]),
                1 => FieldTest::OneOf(vec![one]),
                2 => FieldTest::NoneOf(vec![one]),
                3 => FieldTest::Within(one..IndexValue::all().end),
                _ => continue,
            };
            filter.fields.push((field, test));
        }
        let mut matches = Vec::from_iter(folded.rows.iter().filter(|update| {
            (filter.tenant.is_none() || filter.tenant == update.tenant)
                && filter.fields.iter().all(|(field, test)| passes(&update.row.values[*field], test))
        }));
        let filter = Arc::new(filter);

        let sort = Some(random.random_range(0..4)).filter(|field| *field < 3);
        let mut page = RowPage { sort, is_descending: random.random(), after: None, limit: 130 };
        matches.sort_by_key(|update| (sort.map(|field| &update.row.values[field]), update.row.run));
        if page.is_descending {
            matches.reverse();
        }
        for (no, expected) in matches.chunks(page.limit).take(3).enumerate() {
            let found = store.projected_rows(filter.clone(), page.clone()).await.unwrap().unwrap();
            let runs = found.iter().map(|row| row.execution.generation());
            assert!(runs.eq(expected.iter().map(|update| update.row.run)), "{filter:?} {page:?}");
            assert_eq!(found.last().unwrap().has_next, matches.len() > (no + 1) * page.limit);
            page.after = Some(found.last().unwrap().place.clone());
        }

        let group_by = Some(random.random_range(0..3)).filter(|field| *field < 2);
        let mut expected = Groups::new();
        for RowUpdate { row, .. } in matches {
            let key = group_by.map_or(IndexValue(Vec::new()), |field| row.values[field].clone());
            expected.entry(key).or_default().add(&row.values[2..], 1);
        }
        let wanted = WantedTotals { group_by, sum: vec![2], max_groups: 100 };
        assert_eq!(
            store.projected_totals(filter.clone(), wanted).await.unwrap(),
            Some(expected),
            "{filter:?}"
        );
    }
}
