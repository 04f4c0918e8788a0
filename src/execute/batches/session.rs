//! What one statement uses of the engine, in the form that DataFusion's planner asks for.
//!
//! DataFusion's own `SessionState` owns a copy of every function, and copying it would cost more
//! than most statements do.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList, Session};
use datafusion::common::DFSchema;
use datafusion::config::TableOptions;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::registry::{ExtensionTypeRegistryRef, MemoryExtensionTypeRegistry};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, WindowUDF,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use super::engine::Engine;
use super::rules::{PhysicalRules, finish_local};
use crate::functions::registry::REGISTRY;
use crate::plan::optimize;

pub(crate) struct QuerySession {
    context: Arc<TaskContext>,
    rules: [Arc<dyn PhysicalOptimizerRule + Send + Sync>; 1],
    is_shipped: bool,
    runtime: Arc<RuntimeEnv>,
    props: ExecutionProps,
    table_options: Option<Box<TableOptions>>,
}

impl QuerySession {
    pub fn start(engine: &Engine, plan: &LogicalPlan) -> Self {
        let reads_little = optimize::reads_little(plan);
        let context = if reads_little { &engine.serial } else { &engine.parallel };
        Self::on(context, PhysicalRules { reads_little, is_shipped: false })
    }

    pub fn on(context: &Arc<TaskContext>, rules: PhysicalRules) -> Self {
        let mut props = ExecutionProps::new();
        props.mark_start_execution(Arc::clone(context.session_config().options()));
        Self {
            context: Arc::clone(context),
            is_shipped: rules.is_shipped,
            rules: [Arc::new(rules)],
            runtime: context.runtime_env(),
            props,
            table_options: None,
        }
    }

    /// The physical plan for a plan that is optimized already.
    pub async fn lower(&self, optimized: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(optimized, self).await?;
        if self.is_shipped { Ok(plan) } else { finish_local(plan, optimized) }
    }
}

#[async_trait]
impl Session for QuerySession {
    fn session_id(&self) -> &str {
        "silt"
    }

    fn config(&self) -> &SessionConfig {
        self.context.session_config()
    }

    fn catalog_list(&self) -> Arc<dyn CatalogProviderList> {
        Arc::new(MemoryCatalogProviderList::new())
    }

    fn optimize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        optimize::optimize(plan.clone(), &self.props)
    }

    fn physical_optimizers(&self) -> &[Arc<dyn PhysicalOptimizerRule + Send + Sync>] {
        &self.rules
    }

    /// Only shared subplans come here, and they are optimized already.
    async fn create_physical_plan(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.lower(plan).await
    }

    fn create_physical_expr(&self, expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        create_physical_expr(&expr, schema, &self.props, &PhysicalPlanningContext::default())
    }

    fn scalar_functions(&self) -> &HashMap<String, Arc<ScalarUDF>> {
        &REGISTRY.scalar
    }

    fn higher_order_functions(&self) -> &HashMap<String, Arc<HigherOrderUDF>> {
        self.context.higher_order_functions()
    }

    fn aggregate_functions(&self) -> &HashMap<String, Arc<AggregateUDF>> {
        &REGISTRY.aggregate
    }

    fn window_functions(&self) -> &HashMap<String, Arc<WindowUDF>> {
        &REGISTRY.window
    }

    fn extension_type_registry(&self) -> &ExtensionTypeRegistryRef {
        static NONE: LazyLock<ExtensionTypeRegistryRef> =
            LazyLock::new(|| Arc::new(MemoryExtensionTypeRegistry::default()));
        &NONE
    }

    fn runtime_env(&self) -> &Arc<RuntimeEnv> {
        &self.runtime
    }

    fn execution_props(&self) -> &ExecutionProps {
        &self.props
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn table_options(&self) -> &TableOptions {
        static DEFAULT: LazyLock<TableOptions> = LazyLock::new(TableOptions::default);
        self.table_options.as_deref().unwrap_or(&DEFAULT)
    }

    fn table_options_mut(&mut self) -> &mut TableOptions {
        self.table_options.get_or_insert_default()
    }

    fn task_ctx(&self) -> Arc<TaskContext> {
        Arc::clone(&self.context)
    }
}
