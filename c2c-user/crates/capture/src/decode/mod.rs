//! Turns the code around a sampled address into recipes.

mod context;
mod frame;
mod listing;
mod path;
mod stall;
mod steps;

use c2c_ebpf::recipe::{
    Epilogue, HelperPhase, Recipe, Resolution, ReturnAddress, StopCause, UnknownCode,
};
use c2c_isa::{Architecture, HelperProgress};
use listing::CodeListing;
use path::CodePath;

/// Returns a recipe for each access that the sample may belong to, nearest first. There is always
/// at least one.
pub fn recipes(isa: &dyn Architecture, unknown: &UnknownCode) -> Vec<Recipe> {
    let listing = CodeListing::around(isa, unknown);
    let (code, position) = (bytemuck::bytes_of(&unknown.chunks), unknown.position as usize);
    let mut recipes = match unknown.cause() {
        StopCause::Interrupt => interrupted(&listing),
        cause => Vec::from_iter(trapped(&listing, cause)),
    };
    recipes.extend(recipes.is_empty().then(Recipe::default));
    let helper = match isa.within_helper(code, position) {
        None => HelperPhase::OUTSIDE,
        Some(HelperProgress::Before) => HelperPhase::BEFORE_ACCESS,
        Some(HelperProgress::After) => HelperPhase::AFTER_ACCESS,
    };
    let (choices, epilogue) = (recipes.len() as u8, frame::epilogue(&listing).unwrap_or_default());
    let complete = |recipe: Recipe| {
        let returned = Epilogue { by: ReturnAddress::IN_LINK, ..Epilogue::default() };
        let epilogue = if recipe.returned_from == 0 { epilogue } else { returned };
        Recipe { choices, helper, epilogue, ..recipe }
    };
    recipes.into_iter().map(complete).collect()
}

/// Makes the recipes for a timer sample.
fn interrupted(listing: &CodeListing) -> Vec<Recipe> {
    let paths = stall::candidates(listing);
    let recipes = paths.iter().filter_map(|path| path.recipe(listing, StopCause::Interrupt));
    let mut recipes = Vec::from_iter(recipes);
    if recipes.is_empty() && listing.stops_among_accesses() {
        recipes.push(Recipe::default());
        recipes[0].operand.resolution = Resolution::UNSTALLED;
    }
    recipes
}

/// Makes the recipe for a watchpoint hit.
fn trapped(listing: &CodeListing, cause: StopCause) -> Option<Recipe> {
    let (access, path) = match listing.isa.sampling().traps_before {
        true => (listing.sampled, CodePath::about_to_run(listing)?),
        false => {
            listing.falls_into(listing.sampled).map(|it| (it, CodePath::of(listing, &[it])))?
        }
    };
    let mut recipe = path.recipe(listing, cause).unwrap_or_default();
    context::add(&mut recipe, listing, access);
    Some(recipe)
}

#[cfg(test)]
mod tests;
