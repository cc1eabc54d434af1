-- Each line is a select that must give the same on streams as on files. o and c are keyed, e is append-only, and d is bounded.
-- A line that ends with "whole" is one for the last resort, and no other may need that.

-- Aggregates
select count(*) as n, sum(amount) as total, avg(amount) as mean, min(at) as first, max(tags) as tags from o
select cid, sum(price) as s, avg(price) as a, round(stddev(price), 6) as sd, max_by(id, id + price) as top from o group by cid
select cid, first(note) as f, last(note) as l, collect_list(id) as ids, any_value(note) as a from e group by cid
select cid, first(note) as f, last(note, true) as l, min_by(id, amount) as m from e group by cid having count(*) > 0
select cid, collect_list(id) as ids, last(note) as l from o group by cid
select collect_list(id) as ids from (select id from o order by amount desc, id)
select cid % 2 as parity, count(distinct note, cid) as n, count_if(amount > 20) as big, bit_or(id) as bits from o group by 1
select upper(note) as u, count(*) as n, n * 2 as twice from o group by u having twice > 2
select note, cid, sum(amount) as s from o group by all
select 'x' as c, count(*) as n from o where id > 1000 group by all
select cid, note, count(*) as n, grouping_id(cid, note) as g from o group by cube(cid, note)
select cid, percentile(price, 0.5) as p, min(struct(amount, id)) as least, max(at - timestamp '2026-01-01') as span from o group by cid
select tags, count(*) as n from o group by tags
select map('a', cid) as m, count(*) as n from o group by map('a', cid)
select tag, count(*) as n from o lateral view explode(tags) t as tag group by tag
select n, count(*) as customers from (select cid, count(*) as n from o group by cid) group by n
select sum((select max(id) from c where c.id <= o.cid)) as s from o
select cid, (select name from c where c.id = o.cid) as name, count(*) as n from o group by cid
select window.start as hour, sum(amount) as s from o group by window(at, '1 hour')
select window.start as hour, count(*) as n from e group by window(at, '2 hours', '1 hour')
select cid, session_window.start as s, count(*) as n from o group by cid, session_window(at, '50 minutes')
select * from (select cid, note, amount from o) pivot (sum(amount) for note in ('a', 'b'))
select cid, count(*) as n, rank() over (order by count(*) desc) as place, sum(count(*)) over () as total from o group by cid

-- Joins
select o.id, name from o join c using (id)
select * from o natural full join c
select o.id, c.name, d.label from c, d, o where o.cid = c.id and d.id = c.id
select d.label, count(o.id) as n from d left join o on o.cid = d.id group by d.label
select d.id, o.id as oid from o right join d on o.cid = d.id and o.amount > 20
select d.id, c.id as cid from d full join c on c.id = d.id
select o.id, d.label, c.name from o left join (d join c on c.id = d.id) on d.id = o.cid
select a.id, b.id as other from o a join o b on a.amount between b.amount - 5 and b.amount and a.id <> b.id
select o.id, c.id as cid from o cross join c
select o.id, c.name from o left join c on c.id = o.cid and c.id in (select cid from e)
select o.id, c.name from o left join c on c.id = o.cid and o.id + c.id in (select id from d)
select o.id, c.name from o join c on c.id = o.cid and o.id + c.id in (select id from e)
select o.id, c.name from o left join c on c.id = o.cid and o.id + c.id in (select id from e) -- whole
select o.id, e.id as eid from o join e on o.tags = e.tags and o.price = e.amount
select o.id, e.id as eid from o join e on cast(o.at as date) = e.at or o.note = e.note
select o.id, c.name from o join c on cast(o.cid as string) = c.id
select o.id, e.at from o asof left join e on o.cid = e.cid and o.at >= e.at
select e.id, o.id as oid from e join e o on e.cid = o.cid
select o.id, x.n from o, lateral (select count(*) + o.id as n from e where e.amount < o.amount) x
select c.id, x.id as oid from c left join lateral (select id from o where o.cid = c.id order by amount desc, id limit 2) x on true
select c.id, x.n from c, lateral (select max(n) as n from (select count(*) as n from o where o.cid >= c.id group by note)) x

-- Subqueries
select id from o where amount > (select avg(amount) from o)
select id from o where amount * 2 >= 1.5 * (select avg(amount) from o i where i.cid = o.cid)
select id from c where (select count(*) from o where o.cid = c.id) = 0
select id, (select collect_list(o.id) from o where o.cid = c.id) as ids from c
select id from o where (cid, note) in (select cid, note from e)
select id from o where (cid, note) not in (select cid, note from e where cid is not null and note is not null)
select id from o where (cid, note) in (select cid, note from e where e.id > o.id)
select id from o where tags in (select tags from e)
select id from d where id not in (select cid from o where cid is not null)
select (select count(*) from o) as orders, (select max(name) from c) as last
select id from c where exists (select 1 from o where o.cid = c.id and exists (select 1 from e where e.id = o.id and e.cid <> c.id))
select id from c where exists (select cid from o where cid = c.id union select cid from e where cid = c.id + 1) -- whole
select id, cid in (select id from c where id > 1) as known from o
select cid from o group by cid having sum(amount) > (select sum(amount) / 4 from o)
select id from o order by (select name from c where c.id = o.cid) desc, id limit 3
select id, (select sum(amount) from o where o.cid = c.id having count(*) > 1) as s from c -- whole
select id from o where cid = (select max(id) from d)

-- Order, limits and window functions
select id from o order by amount desc nulls first, id limit 3 offset 2
select id, amount * 2 as twice from o order by twice + id, note limit 4
select id from o order by tags desc, id limit 3
select id from e limit 3
select id from o limit 0
select id from o order by id offset 2 -- whole
select distinct note from o order by note desc limit 2
select distinct on (cid) cid, id from o order by cid, amount desc, id
select * from e qualify row_number() over (partition by cid order by at desc, id) = 1
select id from e qualify row_number() over (partition by cid order by note) = 1
select id, row_number() over (partition by cid order by note) as n from e
select id, lead(id) over w as next, ntile(2) over w as half, first_value(id) over w as head from o window w as (partition by cid order by at, id)
select id, sum(amount) over (order by id rows between 1 preceding and 1 following) as s, cume_dist() over (partition by note order by amount) as c from o
select id, sum(amount) over (partition by cid order by id range between 2 preceding and current row) as s from o
select id, collect_list(id) over (partition by cid) as ids, last(note, true) over (partition by cid order by id) as l from e
select id, row_number() over () as n from (select id from o order by amount, id)
select note from o order by note collate nocase, id limit 2 -- whole

-- Sets and common table expressions
select cid from o union select id from c union select id from d
select id, note from o union all select id, label from d union all select 0, 'none'
select cid from e intersect select cid from e where amount > 10
select id from d except select cid from o
select cid from o except all select cid from e except all select id from c
select id, note from o union all by name select name as note, id from c
select id, label from o join d using (id) union all select id, name from c
select cid from o union select id from c order by cid desc limit 2
with big as (select * from o where amount > 10), n as (select cid, count(*) as n from big group by cid) select id, n from big join n using (cid)
with labels as (select id, upper(label) as l from d) select o.id, a.l, b.l as other from o join labels a on a.id = o.cid join labels b on b.id = o.id
with recursive up(id) as (select min(id) from o union select o.id from up join o on o.id = up.id + 1) select count(*) as n from up -- whole
with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select i, count(o.id) as c from n left join o on o.cid = i group by i
select count(*) >= 0 as sampled from o tablesample (50 percent)
select t.id from (select t.id from o t where t.id in (select t.id from c t)) t
select id, (select count(*) from o i where i.id + 9007199254740992 = cast(o.id + 9007199254740992 as double)) as n from o
select id from o order by id limit all
