//! Spellings that sqlparser has no hook for, rewritten token by token before it sees them.
//!
//! ```text
//! STRUCT(a T), MAP(K, V)     STRUCT<a T>, MAP<K, V>
//! j ? 'a'                    JSON's operator, and not a parameter, since it follows an operand
//! TABLE t                    SELECT * FROM t, since sqlparser would drop the next two tokens
//! trim(BOTH FROM s)          trim(BOTH ' ' FROM s)
//! EXISTS (SELECT FROM t)     EXISTS (SELECT 1 FROM t)
//! s NOT LIKE ANY (…)         s !~~ ANY (…)
//! ```

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace, Word};

use crate::syntax::dialect::keyword;

/// Words that the parser reserves for other databases' clauses. Here they are ordinary names.
const FOREIGN_KEYWORDS: &[Keyword] = {
    use Keyword::*;
    &[
        CONNECT, DISTRIBUTE, DIV, LAMBDA, MEMBER, MINUS, OPEN, OUTPUT, PREWHERE, PRIOR, SAMPLE,
        SORT, TOP,
    ]
};

pub(super) fn apply(tokens: &mut Vec<TokenWithSpan>) {
    // For each open bracket, whether it belongs to a type.
    let mut brackets = Vec::new();
    // For each open parenthesis, and for the one that closed last, whether an operand comes after it.
    let (mut lead_to_operand, mut led_to_operand) = (Vec::new(), false);
    let mut shorthands = Vec::new();
    let mut is_in_exists = false;
    let (mut second_last, mut last): (Option<usize>, Option<usize>) = (None, None);
    for i in 0..tokens.len() {
        let token_at = |index: Option<usize>| index.map_or(&Token::EOF, |i| &tokens[i].token);
        match &tokens[i].token {
            Token::Whitespace(_) => continue,
            Token::LParen => {
                let is_type = matches!(keyword(token_at(last)), Keyword::STRUCT | Keyword::MAP)
                    && (brackets.last() == Some(&true) || precedes_type(token_at(second_last)));
                is_in_exists = keyword(token_at(last)) == Keyword::EXISTS;
                brackets.push(is_type);
                lead_to_operand.push(matches!(
                    (keyword(token_at(second_last)), keyword(token_at(last))),
                    (Keyword::DISTINCT, Keyword::ON) | (_, Keyword::OPERATOR)
                ));
                if is_type {
                    tokens[i].token = Token::Lt;
                }
            }
            Token::Lt if matches!(keyword(token_at(last)), Keyword::STRUCT | Keyword::MAP) => {
                brackets.push(true);
            }
            closing @ (Token::Gt | Token::ShiftRight) => {
                for _ in 0..if *closing == Token::Gt { 1 } else { 2 } {
                    brackets.pop_if(|is_type| *is_type);
                }
            }
            Token::RParen => {
                let is_type = brackets.pop() == Some(true);
                led_to_operand = lead_to_operand.pop() == Some(true);
                tokens[i].token = if is_type { Token::Gt } else { Token::RParen };
            }
            Token::Placeholder(text)
                if text == "?"
                    && (ends_operand(token_at(last))
                        || (*token_at(last) == Token::RParen && !led_to_operand)) =>
            {
                let operator = match tokens.get(i + 1).map(|next| &next.token) {
                    Some(Token::Pipe) => Token::QuestionPipe,
                    Some(Token::Ampersand) => Token::QuestionAnd,
                    _ => Token::Question,
                };
                if operator != Token::Question {
                    tokens[i + 1].token = Token::Whitespace(Whitespace::Space);
                }
                tokens[i].token = operator;
            }
            Token::Word(word) if word.keyword == Keyword::TABLE && starts_query(token_at(last)) => {
                let words =
                    [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
                shorthands.push((i, words.to_vec()));
            }
            from @ Token::Word(Word { keyword: Keyword::FROM, .. }) => {
                let omitted = match keyword(token_at(last)) {
                    Keyword::BOTH | Keyword::LEADING | Keyword::TRAILING => {
                        Some(Token::SingleQuotedString(" ".into()))
                    }
                    Keyword::SELECT if is_in_exists => Some(Token::Number("1".into(), false)),
                    _ => None,
                };
                shorthands.extend(omitted.map(|omitted| (i, vec![omitted, from.clone()])));
            }
            Token::Word(Word { keyword: Keyword::ANY | Keyword::ALL | Keyword::SOME, .. }) => {
                let is_negated = keyword(token_at(second_last)) == Keyword::NOT;
                if let Some(like) = last
                    && let Some(operator) = like_operator(&tokens[like].token, is_negated)
                {
                    tokens[like].token = operator;
                    if let Some(not) = second_last.filter(|_| is_negated) {
                        tokens[not].token = Token::Whitespace(Whitespace::Space);
                    }
                }
            }
            Token::Word(word) if FOREIGN_KEYWORDS.contains(&word.keyword) => {
                tokens[i].token = Token::Word(Word { keyword: Keyword::NoKeyword, ..word.clone() });
            }
            _ => {}
        }
        (second_last, last) = (last, Some(i));
    }
    for (i, spelled_out) in shorthands.into_iter().rev() {
        let span = tokens[i].span;
        tokens.splice(i..=i, spelled_out.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
}

/// The operator that means `LIKE` or `ILIKE`. Only those can be followed by `ANY` and `ALL`.
fn like_operator(word: &Token, is_negated: bool) -> Option<Token> {
    Some(match (keyword(word), is_negated) {
        (Keyword::LIKE, false) => Token::DoubleTilde,
        (Keyword::LIKE, true) => Token::ExclamationMarkDoubleTilde,
        (Keyword::ILIKE, false) => Token::DoubleTildeAsterisk,
        (Keyword::ILIKE, true) => Token::ExclamationMarkDoubleTildeAsterisk,
        _ => return None,
    })
}

fn starts_query(after: &Token) -> bool {
    use Keyword::{ALL, AS, DISTINCT, EXCEPT, INTERSECT, UNION};
    matches!(after, Token::EOF | Token::SemiColon | Token::LParen | Token::RParen)
        || matches!(keyword(after), ALL | AS | DISTINCT | EXCEPT | INTERSECT | UNION)
}

/// Whether an expression follows this keyword.
fn precedes_expression(keyword: Keyword) -> bool {
    use Keyword::*;
    const WORDS: &[Keyword] = &[
        ALL, AND, BETWEEN, BOTH, BY, CASE, DEFAULT, DISTINCT, ELSE, ESCAPE, FIRST, FOR, FROM,
        GROUPS, HAVING, ILIKE, IN, INTERVAL, LEADING, LIKE, LIMIT, NEXT, NOT, OFFSET, ON, OR,
        PLACING, QUALIFY, RANGE, RETURNING, ROWS, SELECT, THEN, TO, TRAILING, USING, WHEN, WHERE,
        ZONE,
    ];
    WORDS.contains(&keyword)
}

/// Whether `STRUCT(` or `MAP(` after this token is a type, and neither a call nor a table.
fn precedes_type(token: &Token) -> bool {
    use Keyword::*;
    const BEFORE_TABLE: &[Keyword] =
        &[COPY, EXISTS, INTO, JOIN, ONLY, RECURSIVE, REFERENCES, TABLE, VIEW, WITH];
    match token {
        Token::DoubleColon | Token::EOF => true,
        Token::Word(word) => {
            matches!(word.keyword, FIRST | GROUPS | NEXT | RANGE | ROWS | ZONE)
                || !(precedes_expression(word.keyword) || BEFORE_TABLE.contains(&word.keyword))
        }
        _ => false,
    }
}

pub(super) fn ends_operand(token: &Token) -> bool {
    match token {
        Token::Word(word) => !precedes_expression(word.keyword),
        Token::SingleQuotedString(_) | Token::RBracket => true,
        _ => false,
    }
}
