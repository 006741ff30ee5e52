//! The repository that SARIF's paths are relative to.

use std::path::{Path, PathBuf};

/// Sources in these directories are a dependency's, however like the repository's their paths end.
const FOREIGN: [&str; 6] = [".cargo", "rustc", "rustlib", "pkg", "include", "site-packages"];
/// Java's paths start below one of these.
const SOURCE_ROOTS: [&str; 4] = ["", "src/main/java", "src/test/java", "src"];

/// The git repository around the current directory.
pub struct Repository {
    directory: PathBuf,
    /// It is unset if `directory` is in no repository.
    root: Option<PathBuf>,
}

impl Repository {
    pub fn around_us() -> Self {
        Self::around(std::env::current_dir().unwrap_or_default())
    }

    fn around(directory: PathBuf) -> Self {
        Self { root: root_of(&directory).map(PathBuf::from), directory }
    }

    /// Returns a source file's path from the root of the repository. `source` is as a compiler knew
    /// it, perhaps in another checkout or on another machine.
    pub fn relative(&self, source: &Path) -> Option<String> {
        let root = self.root.as_deref().or_else(|| root_of(source)).unwrap_or(&self.directory);
        let real = source.canonicalize().ok().filter(|_| source.is_absolute());
        let below_root = |path: &Path| path.strip_prefix(root).ok().map(PathBuf::from);
        let within = below_root(source).or_else(|| below_root(&real?));
        within.or_else(|| elsewhere(root, source))?.into_os_string().into_string().ok()
    }
}

fn root_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|directory| directory.is_absolute() && directory.join(".git").exists())
}

/// Returns the longest end of a path that is a file of the repository.
fn elsewhere(root: &Path, source: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = source.iter().filter(|part| *part != "/").collect();
    let own = (0..parts.len()).take_while(|start| {
        !parts[..*start].iter().any(|it| FOREIGN.iter().any(|name| it == name))
    });
    let ends =
        own.map(|start| PathBuf::from_iter(&parts[start..])).filter(|end| !end.starts_with(".."));
    let roots = &SOURCE_ROOTS[..if source.is_relative() { SOURCE_ROOTS.len() } else { 1 }];
    ends.flat_map(|end| roots.iter().map(move |below| Path::new(below).join(&end)))
        .find(|it| root.join(it).is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_from_any_checkout_and_a_dependencys_is_not() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("app/src")).unwrap();
        for file in [".git", "app/src/lib.rs", "lib.rs"] {
            std::fs::write(root.path().join(file), "").unwrap();
        }
        let repository = Repository::around(root.path().join("app"));
        let relative = |path: &str| repository.relative(&root.path().join(path));
        assert_eq!(relative("app/src/gone.rs").unwrap(), "app/src/gone.rs");
        assert_eq!(relative("/builds/17/app/src/lib.rs").unwrap(), "app/src/lib.rs");
        assert_eq!(relative("/home/ci/.cargo/registry/src/tokio/src/lib.rs"), None);
    }
}
