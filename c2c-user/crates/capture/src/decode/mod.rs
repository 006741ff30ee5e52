//! Turns the code around a sampled address into recipes.

mod context;
mod frame;
mod listing;
mod path;
mod stall;
mod steps;

use c2c_ebpf::recipe::{Arrival, Exit, Helper, Recipe, Resolution, ReturnAddress, UnknownCode};
use c2c_isa::{Architecture, Progress};
use listing::Listing;
use path::Path;

/// One for each access that the sample may be of, the nearest first. There is at least one.
pub fn recipes(isa: &dyn Architecture, unknown: &UnknownCode) -> Vec<Recipe> {
    let listing = Listing::around(isa, unknown);
    let (code, position) = (bytemuck::bytes_of(&unknown.chunks), unknown.position as usize);
    let mut recipes = match unknown.arrival() {
        Arrival::Interrupt => interrupted(&listing),
        arrival => Vec::from_iter(trapped(&listing, arrival)),
    };
    recipes.extend(recipes.is_empty().then(Recipe::default));
    let helper = match isa.within_helper(code, position) {
        None => Helper::OUTSIDE,
        Some(Progress::Before) => Helper::BEFORE_ACCESS,
        Some(Progress::After) => Helper::AFTER_ACCESS,
    };
    let (choices, exit) = (recipes.len() as u8, frame::exit(&listing).unwrap_or_default());
    let complete = |recipe: Recipe| {
        let returned = Exit { by: ReturnAddress::IN_LINK, ..Exit::default() };
        let exit = if recipe.returned_from == 0 { exit } else { returned };
        Recipe { choices, helper, exit, ..recipe }
    };
    recipes.into_iter().map(complete).collect()
}

fn interrupted(listing: &Listing) -> Vec<Recipe> {
    let paths = stall::suspects(listing);
    let recipes = paths.iter().filter_map(|path| path.recipe(listing, Arrival::Interrupt));
    let mut recipes: Vec<_> = recipes.collect();
    if recipes.is_empty() && listing.stops_among_accesses() {
        recipes.push(Recipe::default());
        recipes[0].operand.resolution = Resolution::UNSTALLED;
    }
    recipes
}

fn trapped(listing: &Listing, arrival: Arrival) -> Option<Recipe> {
    let (access, path) = match listing.sampling.traps_before {
        true => (listing.sampled, Path::about_to_run(listing)?),
        false => listing.falls_into(listing.sampled).map(|it| (it, Path::of(listing, &[it])))?,
    };
    let mut recipe = path.recipe(listing, arrival).unwrap_or_default();
    context::add(&mut recipe, listing, access);
    Some(recipe)
}

#[cfg(test)]
mod tests;
