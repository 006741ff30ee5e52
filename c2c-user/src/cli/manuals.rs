//! Man pages and shell completions, laid out as under `/usr/share`.

use std::fs;
use std::io;
use std::path::Path;

use clap::Command;
use clap_complete::Shell;

pub fn write(mut command: Command, share: &Path) -> io::Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(command.clone(), pages)?;
    for (shell, directory, name) in [
        (Shell::Bash, "bash-completion/completions", "c2c-live"),
        (Shell::Zsh, "zsh/site-functions", "_c2c-live"),
        (Shell::Fish, "fish/vendor_completions.d", "c2c-live.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "c2c-live", &mut script);
        fs::create_dir_all(share.join(directory))?;
        fs::write(share.join(directory).join(name), script)?;
    }
    Ok(())
}
