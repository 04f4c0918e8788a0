"""What Silt has, in the words of the two suites. `docs/python.md` lists what it lacks."""

from alembic.testing.requirements import SuiteRequirements as AlembicRequirements
from sqlalchemy.testing import exclusions
from sqlalchemy.testing.requirements import SuiteRequirements

# The suites assume that a database lacks these.
HAS = """
    aggregate_order_by array_type autocommit autocommit_isolation autoincrement_on_composite_pk
    boolean_col_expressions check_constraint_reflection comment_reflection
    comment_reflection_full_unicode comments computed_columns computed_columns_default_persisted
    computed_columns_reflect_persisted computed_columns_stored constraint_comment_reflection
    create_or_replace_view create_table_as create_temp_table_as cross_schema_fk_reflection ctes
    ctes_on_dml ctes_with_update_delete ctes_with_values date_historic datetime_historic
    datetime_interval datetime_literals datetime_timezone datetime_timezone_historic
    dbapi_lastrowid default_schema_name_switch deferrable_fks delete_from except_
    expression_server_defaults fetch_expression fetch_first fetch_no_order_by
    fetch_offset_with_options fetch_ties fk_constraint_option_reflection_ondelete_noaction
    fk_constraint_option_reflection_ondelete_restrict
    fk_constraint_option_reflection_onupdate_restrict fk_deferrable fk_deferrable_is_reflected
    fk_initially fk_ondelete_is_reflected fk_onupdate_is_reflected
    float_or_double_precision_behaves_generically foreign_key_constraint_name_reflection
    foreign_key_constraint_option_reflection_ondelete
    foreign_key_constraint_option_reflection_onupdate has_temp_table identity_columns
    identity_columns_alter identity_columns_standard implicit_default_schema index_ddl_if_exists
    indexes_check_column_order indexes_with_expressions infinity_floats
    inline_check_constraint_reflection intersect isolation_level json_type materialized_views
    mod_operator_as_percent_sign nullsordering order_by_label_with_expression
    percent_schema_names precision_numerics_enotation_small
    precision_numerics_many_significant_digits precision_numerics_retains_significant_digits
    reflect_indexes_with_expressions reflect_table_options reflects_fk_options reflects_pk_names
    regexp_match regexp_replace savepoints schema_create_delete server_defaults
    skip_autocommit_rollback supports_bitwise_and supports_bitwise_not supports_bitwise_or
    supports_bitwise_shift supports_bitwise_xor supports_distinct_on table_ddl_if_exists
    table_value_constructor temp_table_comment_reflection temp_table_names temporary_views
    timestamp_microseconds tuple_in unicode_ddl update_from uuid_data_type views
    window_functions window_range window_range_non_numeric window_range_numeric
"""


class Requirements(SuiteRequirements, AlembicRequirements):
    def get_isolation_levels(self, config):
        supported = ["AUTOCOMMIT", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
        return {"default": "READ COMMITTED", "supported": supported}


for name in HAS.split():
    setattr(Requirements, name, property(lambda self: exclusions.open()))
