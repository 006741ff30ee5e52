use c2c_live::names;

fn main() -> anyhow::Result<()> {
    if std::env::args_os().nth(1).is_some_and(|first| first == names::SERVE_ARGUMENT) {
        return names::serve();
    }
    Ok(())
}
