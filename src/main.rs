//! The `wlogit` command.

/// It asks for huge pages, which makes filling fresh memory several times faster.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Mesa prints errors when this is unset, as it is in most containers.
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("XDG_RUNTIME_DIR", std::env::temp_dir()) };
    }
    wlogit::silence_caught_panics();
    wlogit::cli::run(std::env::args_os()).into()
}
