//! The flags of the routes controller.

use shoal_routes::Settings;
use shoal_runtime::ObjectId;

use crate::values::namespaced_name;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Routes")]
pub struct RouteArgs {
    #[command(flatten)]
    classes: Classes,
    /// The Service in front of the proxies, whose addresses go into statuses
    #[arg(long, env = "SHOAL_PUBLISH_SERVICE", value_name = "NAMESPACE/NAME", value_parser = namespaced_name)]
    publish_service: Option<ObjectId>,
}

impl RouteArgs {
    pub fn settings(&self) -> Settings {
        let mut settings = self.classes.settings();
        settings.publish_service.clone_from(&self.publish_service);
        settings
    }
}

/// Which routes are shoal's. The controller and its proxies must agree.
#[derive(clap::Args, Clone, Debug)]
pub struct Classes {
    /// The class of the Ingresses to serve
    #[arg(long, env = "SHOAL_INGRESS_CLASS", value_name = "NAME")]
    #[arg(default_value_t = Settings::default().ingress_class)]
    ingress_class: String,
    /// The controllerName of the GatewayClasses to serve
    #[arg(long, env = "SHOAL_CONTROLLER_NAME", value_name = "NAME")]
    #[arg(default_value_t = Settings::default().controller_name)]
    controller_name: String,
}

impl Classes {
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.ingress_class.clone_from(&self.ingress_class);
        settings.controller_name.clone_from(&self.controller_name);
        settings
    }
}
