//! The kinds of vertical autoscaler.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Upstream,
    Katalyst,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Upstream, Self::Katalyst];

    pub fn name(self) -> &'static str {
        match self {
            Self::Upstream => "VerticalPodAutoscaler",
            Self::Katalyst => "KatalystVerticalPodAutoscaler",
        }
    }

    /// The name of its CRD: the plural, a dot and the group.
    pub fn crd_name(self) -> &'static str {
        match self {
            Self::Upstream => "verticalpodautoscalers.autoscaling.k8s.io",
            Self::Katalyst => "katalystverticalpodautoscalers.autoscaling.katalyst.kubewharf.io",
        }
    }

    pub fn plural(self) -> &'static str {
        crate::split_group_resource(self.crd_name()).0
    }

    pub fn group(self) -> &'static str {
        crate::split_group_resource(self.crd_name()).1
    }

    /// The API versions that [`AutoscalerSpec`] can decode.
    pub fn versions(self) -> &'static [&'static str] {
        match self {
            Self::Upstream => &["v1"],
            Self::Katalyst => &["v1alpha1", "v1alpha2"],
        }
    }
}
