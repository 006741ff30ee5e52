//! Decides which files the parser may have. It parses untrusted files, so it is not trusted either.

use c2c_names_wire::{ChildSetup, CodeSite, FileRequest, FsView, NameRequest};

/// Returns whether an honest parser can need this file to answer `request`. So a parser that a file
/// has taken over gets no other process's files, memory or rights.
pub fn is_allowed(file: &FileRequest, request: &NameRequest, setup: &ChildSetup) -> bool {
    let sites = request.sites();
    let processes = || {
        sites.iter().filter_map(|site| match site {
            CodeSite::Jit { process, .. } => process.as_ref(),
            _ => None,
        })
    };
    let asked = if let NameRequest::Objects(runtime, _) = request { Some(runtime) } else { None };
    let runtimes = || processes().filter_map(|process| process.runtime.as_ref()).chain(asked);
    let files = || {
        let own = sites.iter().filter_map(|site| match site {
            CodeSite::File { file, .. } => Some(file),
            _ => None,
        });
        own.chain(runtimes().map(|runtime| &runtime.library))
    };
    // Where no process is known, the parser names the owner of a file, who has no more rights
    // than we do.
    let is_given = |view: &FsView| {
        let mut given =
            sites.iter().map(|site| site.view()).chain(files().map(|it| it.view.clone()));
        given.any(|it| it.root == view.root && (it.owner.is_none() || it.owner == view.owner))
    };
    match file {
        FileRequest::ByHandle(handle) => files().any(|file| file.handle.as_ref() == Some(handle)),
        FileRequest::Elf(view, _) => is_given(view),
        FileRequest::InSearchDir(dir, _) => setup.search_dirs().any(|it| it == *dir),
        FileRequest::ListDebugDir(dir) => setup.debug_dirs.contains(dir),
        FileRequest::Kernel(_) => sites.iter().any(|site| matches!(site, CodeSite::Kernel { .. })),
        FileRequest::PerfMap(process) => processes().any(|it| it == process),
        FileRequest::Memory(runtime) => runtimes().any(|it| it == runtime),
        FileRequest::Source(view, _) | FileRequest::ListSources { view, .. } => {
            !setup.no_source && is_given(view)
        }
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::Address;

    use super::*;
    use c2c_names_wire::{Credentials, Depth, FileSource, Handle, KernelFile, RuntimeSource};

    #[test]
    fn the_parser_gets_only_what_its_question_calls_for() {
        let view = |uid| FsView {
            root: Some("/proc/1/fd/7".into()),
            owner: Some(Credentials { uid, gid: uid, groups: Vec::new() }),
        };
        let handle = |number| Handle::Mapped(format!("/proc/1/fd/{number}").into());
        let file =
            FileSource { view: view(1000), handle: Some(handle(8)), ..FileSource::default() };
        let (process, library) = ("/proc/1".into(), file.clone());
        let jvm = RuntimeSource { process, library, start: Address(0), offset: 0 };
        let request =
            NameRequest::Code(CodeSite::File { file, offset: 0, depth: Depth::Everything });
        let setup = ChildSetup { debug_dirs: vec!["debug".into()], ..ChildSetup::default() };
        let source = || FileRequest::Source(view(1000), "main.c".into());
        for (wanted, is_given) in [
            (FileRequest::ByHandle(handle(8)), true),
            (FileRequest::ByHandle(handle(9)), false),
            (FileRequest::Elf(view(1000), "/any".into()), true),
            (FileRequest::Elf(view(0), "/any".into()), false),
            (FileRequest::Elf(FsView { root: None, ..view(1000) }, "/any".into()), false),
            (FileRequest::InSearchDir("debug".into(), "any".into()), true),
            (FileRequest::InSearchDir("/root".into(), "any".into()), false),
            (FileRequest::ListDebugDir("/root".into()), false),
            (FileRequest::Kernel(KernelFile::Kallsyms), false),
            (FileRequest::Memory(jvm), false),
            (source(), true),
            (FileRequest::Source(view(0), "main.c".into()), false),
        ] {
            assert_eq!(is_allowed(&wanted, &request, &setup), is_given, "{wanted:?}");
        }
        assert!(!is_allowed(&source(), &request, &ChildSetup { no_source: true, ..setup }));
    }
}
