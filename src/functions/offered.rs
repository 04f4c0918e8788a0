//! Which functions SQL can call.
//!
//! A stored view, default or check may call any function for as long as its database exists. So a
//! name is offered only by being listed here, and is then kept for good. A function that a new
//! DataFusion brings stays out of reach until it is added.
//!
//! *Helpers* are the functions that operators and rules are rewritten to. SQL cannot call one by
//! its name. The first release allowed that, so SQL that it stored is read with [`HELPER_SCHEMA`]
//! before such a name: `negate(x)` becomes `silt_internal.negate(x)`.

use std::collections::HashSet;
use std::sync::LazyLock;

/// Each is also in the manual.
const OFFERED: &str = "
    abs acos acosh age any_value approx_distinct approx_median approx_percentile_cont
    approx_percentile_cont_with_weight array_add array_agg array_any_value array_append array_avg
    array_cat array_compact array_concat array_contains array_dims array_distance array_distinct
    array_element array_empty array_except array_extract array_has array_has_all array_has_any
    array_intersect array_length array_lower array_max array_min array_ndims array_normalize
    array_pop_back array_pop_front array_position array_positions array_prepend array_product
    array_push_back array_push_front array_remove array_remove_all array_remove_n array_replace
    array_reverse array_scale array_slice array_sort array_subtract array_sum array_to_json
    array_to_string array_union array_upper arrays_overlap arrays_zip ascii asin asinh atan atan2
    atanh avg bit_and bit_length bit_or bit_xor bm25 bool_and bool_or btrim cardinality cbrt ceil
    ceiling char char_length character_length chr clock_timestamp coalesce concat concat_ws
    contains convert_from convert_to corr cos cosh cosine_distance cot count covar covar_pop
    covar_samp cume_dist current_catalog current_database current_date current_schema current_time
    current_timestamp date_bin date_diff date_part date_trunc decode degrees dense_rank digest div
    dot_distance dot_product element_at empty encode ends_with every exp extract factorial
    find_in_set first_value flatten floor format gcd gen_random_uuid generate_series
    generate_subscripts get_byte get_field greatest group_concat grouping hex initcap
    inner_product instr isfinite isnan iszero json_agg json_array_elements
    json_array_elements_text json_array_length json_as_text json_build_array json_build_object
    json_contains json_each json_each_text json_exists json_exists_all json_exists_any
    json_extract_path json_extract_path_text json_get json_get_bool json_get_float json_get_int
    json_get_str json_len json_length json_object_agg json_object_keys json_strip_nulls
    json_typeof json_valid jsonb_agg jsonb_array_elements jsonb_array_elements_text
    jsonb_array_length jsonb_build_array jsonb_build_object jsonb_concat jsonb_contains
    jsonb_delete jsonb_each jsonb_each_text jsonb_exists jsonb_exists_all jsonb_exists_any
    jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object_agg jsonb_object_keys
    jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof justify_days justify_hours
    justify_interval l2_distance lag last_value lcm lead least left length levenshtein like_escape
    list_add list_any_value list_append list_avg list_compact list_contains list_distance
    list_distinct list_element list_empty list_except list_extract list_has list_has_all
    list_has_any list_intersect list_max list_ndims list_normalize list_pop_back list_pop_front
    list_positions list_prepend list_product list_push_back list_push_front list_remove_all
    list_remove_n list_reverse list_scale list_sort list_subtract list_sum list_union list_zip ln
    log log10 log2 lower lpad ltrim make_array make_date make_interval make_list make_time
    make_timestamp make_timestamptz map map_entries map_extract map_keys map_values matches max
    md5 mean median min mode named_struct nanvl now nth_value ntile nullif num_nonnulls num_nulls
    octet_length overlaps overlay percent_rank percentile_cont percentile_disc pg_typeof pi
    position pow power quantile_cont quote quote_ident quote_literal quote_nullable radians rand
    random rank regexp_count regexp_instr regexp_like regexp_match regexp_matches regexp_replace
    regexp_split_to_array regexp_split_to_table regexp_substr regr_avgx regr_avgy regr_count
    regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy repeat replace reverse right
    round row row_number row_to_json rpad rtrim sha224 sha256 sha384 sha512 sign signum
    similar_to_escape sin sinh split_part sqrt starts_with stddev stddev_pop stddev_samp strftime
    string_agg string_to_array string_to_table strpos struct substr substr_index substring
    substring_index sum tan tanh time_bucket timezone to_char to_date to_hex to_json to_jsonb
    to_number to_timestamp today translate trim trunc upper uuid uuid_generate_v4 uuidv4 uuidv7
    var var_pop var_population var_samp var_sample variance version width_bucket";

const HELPERS: &str = "
    #- #> #>> % && * + - -> ->> / << >> @> bit_not byteacat check_domain checked_sum
    comparison_key enum_key enum_of_key inet_key inet_of_key inet_text json_record
    longest_interval negate nocase nocase_key nocase_of_key raise_abort raise_ignore regexp_syntax
    round_seconds row_count shortest_interval sqlite_glob sqlite_integer sqlite_is_integer
    sqlite_is_number sqlite_json sqlite_json_length sqlite_json_type sqlite_json_value
    sqlite_julianday sqlite_key sqlite_like sqlite_lower sqlite_number sqlite_printf sqlite_random
    sqlite_randomblob sqlite_real sqlite_round sqlite_stored_time sqlite_substr sqlite_text
    sqlite_time sqlite_upper typed_query with_element zoned_cast zoned_series zoned_shift
    zoned_to_char";

/// The qualifier by which rewritten and translated SQL reaches a helper.
pub(crate) const HELPER_SCHEMA: &str = "silt_internal";

/// Whether SQL can call a function by `name`, which is in lower case.
pub(crate) fn is_offered(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| OFFERED.split_whitespace().collect());
    NAMES.contains(name)
}

pub(crate) fn is_helper(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| HELPERS.split_whitespace().collect());
    NAMES.contains(name)
}
