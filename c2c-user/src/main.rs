//! The `c2c-live` binary.

fn main() -> std::process::ExitCode {
    c2c_live::main()
}
