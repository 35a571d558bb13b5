(define (problem escape) (:domain doorkey) (:init) (:goal (at-goal)))
