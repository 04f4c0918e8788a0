--
-- PostgreSQL database dump
--

\restrict jyklg167aZrMJUgQJKCbq710mTtPp3Oyu2JkgUx5zaDdYYA3tWOz3EcT088t4dq

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: Customer List; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public."Customer List" (
    id integer NOT NULL,
    "it's; a ""name""" character varying(40) NOT NULL,
    "[vip]" boolean DEFAULT false,
    referrer integer,
    country character(2) DEFAULT 'DE'::bpchar,
    tags text[] DEFAULT '{}'::text[],
    token uuid,
    profile jsonb,
    CONSTRAINT "Customer List_country_check" CHECK ((country <> ''::bpchar))
);


ALTER TABLE public."Customer List" OWNER TO postgres;

--
-- Name: Customer List_id_seq; Type: SEQUENCE; Schema: public; Owner: postgres
--

CREATE SEQUENCE public."Customer List_id_seq"
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER TABLE public."Customer List_id_seq" OWNER TO postgres;

--
-- Name: Customer List_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: postgres
--

ALTER SEQUENCE public."Customer List_id_seq" OWNED BY public."Customer List".id;


--
-- Name: lines; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.lines (
    "order" bigint NOT NULL,
    line smallint NOT NULL,
    price numeric(10,2),
    float_price double precision,
    weight real,
    photo bytea,
    sizes integer[],
    CONSTRAINT lines_price_check CHECK ((price >= (0)::numeric))
);


ALTER TABLE public.lines OWNER TO postgres;

--
-- Name: TABLE lines; Type: COMMENT; Schema: public; Owner: postgres
--

COMMENT ON TABLE public.lines IS 'What was ordered; one row each';


--
-- Name: order; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public."order" (
    id bigint NOT NULL,
    customer integer NOT NULL,
    state character varying(10) DEFAULT 'new'::character varying,
    placed timestamp(3) without time zone DEFAULT now(),
    shipped timestamp with time zone,
    due date DEFAULT (CURRENT_DATE + 30),
    slot time without time zone,
    wait interval,
    note text,
    CONSTRAINT order_state_check CHECK (((state)::text = ANY ((ARRAY['new'::character varying, 'paid'::character varying])::text[])))
);


ALTER TABLE public."order" OWNER TO postgres;

--
-- Name: totals; Type: VIEW; Schema: public; Owner: postgres
--

CREATE VIEW public.totals AS
 SELECT o.id,
    sum(lines.price) AS total,
    count(*) FILTER (WHERE (lines.weight > (0)::double precision)) AS weighed
   FROM (public."order" o
     LEFT JOIN public.lines ON ((lines."order" = o.id)))
  WHERE (((o.state)::text = ANY ((ARRAY['new'::character varying, 'paid'::character varying])::text[])) AND (o.note !~~ 'x%'::text) AND (EXTRACT(year FROM o.placed) > (1900)::numeric))
  GROUP BY o.id;


ALTER TABLE public.totals OWNER TO postgres;

--
-- Name: big_orders; Type: VIEW; Schema: public; Owner: postgres
--

CREATE VIEW public.big_orders AS
 SELECT totals.id
   FROM public.totals
  WHERE (totals.total > (10)::numeric);


ALTER TABLE public.big_orders OWNER TO postgres;

--
-- Name: log; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.log (
    entry text
);


ALTER TABLE public.log OWNER TO postgres;

--
-- Name: order_id_seq; Type: SEQUENCE; Schema: public; Owner: postgres
--

ALTER TABLE public."order" ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.order_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tickets; Type: SEQUENCE; Schema: public; Owner: postgres
--

CREATE SEQUENCE public.tickets
    START WITH 100
    INCREMENT BY 5
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER TABLE public.tickets OWNER TO postgres;

--
-- Name: Customer List id; Type: DEFAULT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public."Customer List" ALTER COLUMN id SET DEFAULT nextval('public."Customer List_id_seq"'::regclass);


--
-- Data for Name: Customer List; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public."Customer List" (id, "it's; a ""name""", "[vip]", referrer, country, tags, token, profile) FROM stdin;
1	Zoë	t	2	AT	{"a b",NULL,"q\\"\\\\",""}	a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11	{"a": [1, "x\\n"]}
2	日本語	\N	\N	DE	{}	\N	null
\.


--
-- Data for Name: lines; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public.lines ("order", line, price, float_price, weight, photo, sizes) FROM stdin;
1	1	19.99	0.30000000000000004	0.1	\\x00ff5c	{1,NULL}
1	2	0.00	NaN	-Infinity	\\x	{}
2	1	\N	1e+300	\N	\N	\N
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public.log (entry) FROM stdin;
twice
twice

\N
 
\.


--
-- Data for Name: order; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public."order" (id, customer, state, placed, shipped, due, slot, wait, note) FROM stdin;
1	1	paid	2024-03-04 10:11:12.345	2024-06-01 06:30:00.000001+00	2024-02-29	23:59:59.5	1 year 2 mons -3 days +04:05:06.7	two\r\nlines;\n\\.\n.quit\ttab \\N
2	2	new	1969-12-31 23:59:59.999	\N	\N	\N	\N	
\.


--
-- Name: Customer List_id_seq; Type: SEQUENCE SET; Schema: public; Owner: postgres
--

SELECT pg_catalog.setval('public."Customer List_id_seq"', 3, true);


--
-- Name: order_id_seq; Type: SEQUENCE SET; Schema: public; Owner: postgres
--

SELECT pg_catalog.setval('public.order_id_seq', 2, true);


--
-- Name: tickets; Type: SEQUENCE SET; Schema: public; Owner: postgres
--

SELECT pg_catalog.setval('public.tickets', 100, true);


--
-- Name: Customer List Customer List_it's; a "name"_key; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public."Customer List"
    ADD CONSTRAINT "Customer List_it's; a ""name""_key" UNIQUE ("it's; a ""name""");


--
-- Name: Customer List Customer List_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public."Customer List"
    ADD CONSTRAINT "Customer List_pkey" PRIMARY KEY (id);


--
-- Name: lines lines_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY ("order", line);


--
-- Name: order order_pkey; Type: CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public."order"
    ADD CONSTRAINT order_pkey PRIMARY KEY (id);


--
-- Name: by_due; Type: INDEX; Schema: public; Owner: postgres
--

CREATE INDEX by_due ON public."order" USING btree (due DESC, state);


--
-- Name: by_token; Type: INDEX; Schema: public; Owner: postgres
--

CREATE UNIQUE INDEX by_token ON public."Customer List" USING btree (token);


--
-- Name: Customer List Customer List_referrer_fkey; Type: FK CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public."Customer List"
    ADD CONSTRAINT "Customer List_referrer_fkey" FOREIGN KEY (referrer) REFERENCES public."Customer List"(id) ON DELETE SET NULL;


--
-- Name: lines lines_order_fkey; Type: FK CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_order_fkey FOREIGN KEY ("order") REFERENCES public."order"(id) ON DELETE CASCADE;


--
-- Name: order order_customer_fkey; Type: FK CONSTRAINT; Schema: public; Owner: postgres
--

ALTER TABLE ONLY public."order"
    ADD CONSTRAINT order_customer_fkey FOREIGN KEY (customer) REFERENCES public."Customer List"(id) ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED;


--
-- Name: TABLE lines; Type: ACL; Schema: public; Owner: postgres
--

GRANT SELECT ON TABLE public.lines TO PUBLIC;


--
-- PostgreSQL database dump complete
--

\unrestrict jyklg167aZrMJUgQJKCbq710mTtPp3Oyu2JkgUx5zaDdYYA3tWOz3EcT088t4dq

