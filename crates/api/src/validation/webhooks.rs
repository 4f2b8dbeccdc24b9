//! Which kinds have webhooks, and where they are served.

/// The webhooks of one kind, all for v1beta2. The validating webhook sees creations and updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Webhook {
    pub kind: &'static str,
    pub plural: &'static str,
    /// The mutating webhook sees creations only.
    pub mutate_path: Option<&'static str>,
    pub validate_path: &'static str,
    pub validates_status: bool,
}

macro_rules! webhook {
    ($kind:ident $singular:literal mutates: $mutates:literal status: $status:literal) => {
        Webhook {
            kind: <crate::resources::$kind as crate::resources::Resource>::KIND,
            plural: <crate::resources::$kind as crate::resources::Resource>::PLURAL,
            mutate_path: if $mutates { Some(concat!("/mutate-kueue-x-k8s-io-v1beta2-", $singular)) } else { None },
            validate_path: concat!("/validate-kueue-x-k8s-io-v1beta2-", $singular),
            validates_status: $status,
        }
    };
}

/// MultiKueueCluster and WorkloadPriorityClass need no webhook, because their schemas express all their rules.
pub const WEBHOOKS: [Webhook; 9] = [
    webhook!(AdmissionCheck "admissioncheck" mutates: false status: false),
    webhook!(ClusterQueue "clusterqueue" mutates: true status: false),
    webhook!(Cohort "cohort" mutates: false status: false),
    webhook!(LocalQueue "localqueue" mutates: false status: false),
    webhook!(MultiKueueConfig "multikueueconfig" mutates: false status: false),
    webhook!(ProvisioningRequestConfig "provisioningrequestconfig" mutates: false status: false),
    webhook!(ResourceFlavor "resourceflavor" mutates: true status: false),
    webhook!(Topology "topology" mutates: false status: false),
    webhook!(Workload "workload" mutates: true status: true),
];
