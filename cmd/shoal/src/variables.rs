//! The environment variables that set a replica's flags, and that commands also look up in its StatefulSet.

pub const AGENT_LOG_ROOT: &str = "AGENT_LOG_ROOT";
pub const BACKOFF_LIMIT: &str = "JOB_BACKOFF_LIMIT";
pub const COPY_DIR_ROOT: &str = "COPY_DIR_ROOT";
pub const FAILED_TTL: &str = "JOB_TTL_FAILED";
pub const HEALTH_FLAP: &str = "SHOAL_HEALTH_FLAP";
pub const HEALTH_WATCH: &str = "SHOAL_HEALTH_WATCH";
pub const IMAGE_PULL_SECRET: &str = "IMAGE_PULL_SECRET";
pub const PULL_POLICY: &str = "SHOAL_PULL_POLICY";
pub const REAPPLY_ON_REBOOT: &str = "REAPPLY_ON_REBOOT";
pub const RUNTIME_REQUIRED_TAINT: &str = "RUNTIME_REQUIRED_TAINT";
pub const STAGE_PRIORITY_CLASS: &str = "SHOAL_STAGE_PRIORITY_CLASS";
pub const STAGE_TIMEOUT: &str = "JOB_STAGE_TIMEOUT";
